//! The `http` check. Its output has neither the URL nor the body, which may hold secrets.

use std::net::IpAddr;

use anyhow::{Context, bail};
use reqwest::header::{HOST, HeaderMap, LOCATION};
use reqwest::{Client, Method, Response, StatusCode, Url, redirect};

use super::dial::Dialer;
use super::trial::{Outcome, Request};
use crate::catalog::{Address, Status};

const MAX_REDIRECTS: usize = 10;

pub async fn fetch(dialer: Dialer<'_>, first: &Request) -> anyhow::Result<Outcome> {
    let mut request = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let response = send(dialer, &request).await?;
        match redirected(&request, &response) {
            Some(next) => request = next,
            None => return Ok(outcome(response.status())),
        }
    }
    bail!("the request failed: too many redirects")
}

fn outcome(code: StatusCode) -> Outcome {
    let status = match code {
        code if code.is_success() => Status::Passing,
        StatusCode::TOO_MANY_REQUESTS => Status::Warning,
        _ => Status::Critical,
    };
    Outcome { status, output: format!("HTTP {code}") }
}

/// Each request has a client of its own, since `tls_server_name` must be announced on every hop.
async fn send(dialer: Dialer<'_>, request: &Request) -> anyhow::Result<Response> {
    let mut url = request.url.clone();
    let mut headers: HeaderMap = request.headers.iter().cloned().collect();
    let host = url.host_str().and_then(Address::parse).context("the URL has no host")?;
    let addresses = dialer.resolve(&host, 0).await?;

    let mut client = Client::builder().no_proxy().redirect(redirect::Policy::none()).user_agent("keyway health check");
    if let Some(tls) = dialer.tls.filter(|_| url.scheme() == "https") {
        let mut config = tls.config()?;
        // The client announces the URL's host, so that becomes the server name, and `Host` says the real one.
        if let Some(name) = tls.server_name.as_ref().filter(|name| name.parse::<IpAddr>().is_err()) {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            headers.entry(HOST).or_insert(format!("{}{port}", url.host_str().unwrap_or_default()).parse()?);
            url.set_host(Some(name)).context("`tls_server_name` is not a host name")?;
        }
        // HTTP/2 would send the URL's host beside the header, and servers refuse two that differ.
        if headers.contains_key(HOST) {
            config.alpn_protocols = vec![b"http/1.1".to_vec()];
        }
        client = client.tls_backend_preconfigured(config);
    } else {
        client = client.tls_certs_only([]);
    }
    let client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses).build()?;

    let mut call = client.request(request.method.clone(), url).headers(headers);
    if !request.body.is_empty() {
        call = call.body(request.body.clone());
    }
    call.send().await.map_err(reqwest::Error::without_url).context("the request failed")
}

/// The request that a redirect asks for, if the check follows it.
fn redirected(request: &Request, response: &Response) -> Option<Request> {
    let keeps_method = match response.status() {
        _ if !request.follows_redirects => return None,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => request.method == Method::HEAD,
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        _ => return None,
    };
    let location = String::from_utf8_lossy(response.headers().get(LOCATION)?.as_bytes());
    let url: Url = request.url.join(&location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let is_same_origin = url.origin() == request.url.origin();
    // A check's own headers may hold a token.
    if !is_same_origin && !request.headers.is_empty() {
        return None;
    }
    let mut next = Request { url, ..request.clone() };
    if is_same_origin && next.url.username().is_empty() {
        next.url.set_username(request.url.username()).ok()?;
        next.url.set_password(request.url.password()).ok()?;
    }
    if !keeps_method {
        (next.method, next.body) = (Method::GET, String::new());
    }
    Some(next)
}
