//! Status, misses, metrics and the OpenAPI document.

use super::*;

#[test]
fn status_counts_what_each_source_holds() {
    let status = demo().json("/status");
    let source = &status["Sources"][0];
    assert_eq!((&status["Ready"], &status["Datacenter"]), (&json!(true), &json!("dc1")));
    assert_eq!((&source["State"], &source["AgeSeconds"], &source["Error"]), (&json!("live"), &json!(0), &Value::Null));
    assert_eq!((&source["Services"], &source["Instances"]), (&json!(6), &json!(11)));
}

#[test]
fn misses_are_listed_but_never_become_labels() {
    let keyway = demo();
    for path in ["/_consul/service/gone", "/name/gone.service.consul", "/gone"] {
        assert_eq!(keyway.get(path).status, 404);
    }
    assert_eq!(
        keyway.json("/misses"),
        json!([{"Name": "/_consul/service/gone", "Count": 2, "Clients": ["127.0.0.1"]}])
    );
    for route in ["/_consul", "/name", "other"] {
        assert_eq!(metric(&keyway, &format!("keyway_http_requests_total{{route=\"{route}\",code=\"404\"}}")), 1.0);
    }
    assert!(metric(&keyway, "keyway_http_connections") >= 1.0);
    assert!(!keyway.get("/metrics").body.contains("gone"));
}

#[test]
fn the_openapi_document_is_whole_and_describes_real_routes() {
    let keyway = demo();
    let response = keyway.get("/openapi.json").ok();
    let api = response.json();
    for reference in response.body.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(api.pointer(reference).is_some(), "{reference} is not defined");
    }
    for (template, example) in [
        ("/_consul/{key}", "/_consul/service/web"),
        ("/name/{name}", "/name/web.service.consul"),
        ("/explain/{name}", "/explain/web.service.consul"),
        ("/v1/kv/{key}", "/v1/kv/_consul/service/web/0"),
        ("/v1/health/service/{service}", "/v1/health/service/web"),
        ("/v1/catalog/services", "/v1/catalog/services"),
        ("/status", "/status"),
    ] {
        assert!(api["paths"][template]["get"]["responses"]["200"].is_object(), "{template}");
        keyway.json(example);
    }
    let described = api["components"]["schemas"]["Status"]["properties"].as_object().unwrap();
    assert!(keyway.json("/status").as_object().unwrap().keys().all(|field| described.contains_key(field)));
}
