//! Replacing the token, and what becomes of requests that are still open.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

const WEB: &str = "/_consul/service/web";

/// A feed, a watch and a blocking request, each read to its end on a thread.
struct Open {
    streams: [JoinHandle<String>; 2],
    blocking: JoinHandle<Response>,
}

impl Open {
    fn with(keyway: &Keyway, http: &Http) -> Self {
        let gauge = || {
            let text = http.get("/metrics").ok().body;
            text.lines().find_map(|line| line.strip_prefix("keyway_http_watchers ")?.parse::<u32>().ok()).unwrap()
        };
        let before = gauge();
        let streams = ["/feed".to_owned(), format!("{WEB}?watch")].map(|path| {
            let response = http.request(reqwest::Method::GET, &path).send().unwrap();
            assert_eq!(response.status(), 200, "{}", keyway.log());
            thread::spawn(move || response.text().unwrap())
        });
        let (waiting, path) = (http.clone(), blocking(WEB, index(&http.get(WEB)), "50s"));
        let blocking = thread::spawn(move || waiting.get(&path));
        eventually("all three to be open", || gauge() == before + 3);
        Self { streams, blocking }
    }

    fn has_ended(&self) -> [bool; 3] {
        [self.streams[0].is_finished(), self.streams[1].is_finished(), self.blocking.is_finished()]
    }

    /// Returns all that the streams carried.
    #[track_caller]
    fn ends_with(self, status: u16) -> String {
        eventually("the requests to end", || self.has_ended() == [true; 3]);
        assert_eq!(self.blocking.join().unwrap().status, status);
        self.streams.map(|stream| stream.join().unwrap()).concat()
    }
}

fn guarded(tokens: &str) -> Keyway {
    let builder = Keyway::builder().catalog(catalog(&[instance("web", 1, &[])]));
    builder.file("token", tokens).settings("http.token_file = 'token'").start()
}

fn holding(keyway: &Keyway, token: &str) -> Http {
    keyway.http().header("Authorization", &format!("Bearer {token}"))
}

#[test]
fn a_rotation_ends_only_the_requests_of_the_token_that_goes() {
    let keyway = guarded("old-secret\n");
    let (old, new) = (holding(&keyway, "old-secret"), holding(&keyway, "new-secret"));
    let of_old = Open::with(&keyway, &old);

    keyway.write("token", "old-secret\r\n\r\nnew-secret\r\n");
    eventually("the second token", || new.is_ok(WEB));
    old.get(WEB).ok();
    let of_new = Open::with(&keyway, &new);
    assert_eq!(of_old.has_ended(), [false; 3]);

    // No request follows, so keyway must notice by itself.
    keyway.write("token", "new-secret\n");
    assert!(of_old.ends_with(401).contains("10.0.0.1"));
    assert_eq!(of_new.has_ended(), [false; 3]);
    keyway.write_catalog(catalog(&[instance("web", 2, &[])]));
    assert_eq!(addresses(&of_new.blocking.join().unwrap().ok().json()), ["10.0.0.2"]);
    keyway.write("token", "last-secret");
    assert!(of_new.streams.map(|stream| stream.join().unwrap()).iter().all(|text| text.contains("10.0.0.2")));
}

#[test]
fn a_reload_ends_the_requests_that_it_would_no_longer_admit() {
    let keyway = guarded("old-secret");
    let reload = |settings: &str| {
        keyway.write_settings(settings);
        keyway.signal(Signal::SIGHUP);
    };
    let open = Open::with(&keyway, &holding(&keyway, "old-secret"));
    keyway.write("other", "new-secret");
    reload("http.token_file = 'other'");
    open.ends_with(401);

    reload("[http]");
    eventually("no token to be needed", || keyway.http().is_ok(WEB));
    let open = Open::with(&keyway, &keyway.http());
    reload("http.token_file = 'other'");
    open.ends_with(401);

    let open = Open::with(&keyway, &holding(&keyway, "new-secret"));
    reload("http.allow = ['192.0.2.0/24']");
    open.ends_with(403);
}

#[test]
fn a_broken_token_file_ends_nothing() {
    let keyway = guarded("old-secret");
    let open = Open::with(&keyway, &holding(&keyway, "old-secret"));
    keyway.write("token", "");
    keyway.wait_for_log("keeping the last good token");
    assert_eq!(open.has_ended(), [false; 3]);
    keyway.write("token", "new-secret");
    open.ends_with(401);
}

#[test]
fn keyways_own_clients_can_share_a_file_of_two_tokens() {
    let gateway = guarded("old-secret\nnew-secret\n");
    let file = gateway.path("token").display().to_string();
    Keyway::run(["status", "--http", &gateway.url(), "--token-file", &file]).success();
    let source = format!("[[source]]\ntype = 'feed'\naddresses = ['{}']\ntoken_file = {file:?}", gateway.url());
    assert_eq!(Keyway::builder().settings(source).start().addresses("web.service.consul"), ["10.0.0.1"]);
}

#[test]
fn a_remark_or_a_third_line_is_not_taken_for_a_token() {
    for text in ["a\nb\nc", "#rotated\nsecret", "token:\nsecret", "secret\n# by hand"] {
        let keyway = Keyway::builder().file("token", text).settings("http.token_file = 'token'");
        assert!(keyway.run("check").failure().contains("must hold one token"), "{text}");
    }
    let consul = Keyway::builder().file("token", "a\nb").settings("[[source]]\ntype = 'consul'\ntoken_file = 'token'");
    assert!(consul.run("check").failure().contains("must hold one token"));
}

#[test]
fn the_unix_socket_gets_its_mode_at_start_and_on_a_reload() {
    let builder = Keyway::builder().arg("--demo").settings("http.socket_mode = '0666'");
    let path = builder.path("http.sock");
    let keyway = builder.http(format!("unix://{}", path.display())).start();
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o666);
    keyway.write_settings("http.socket_mode = '660'");
    keyway.signal(Signal::SIGHUP);
    eventually("the new mode", || mode() == 0o660);
    keyway.get(WEB).ok();

    for wrong in ["0o660", "0o777", "'rw'", "'1777'"] {
        let error = Keyway::builder().settings(format!("http.socket_mode = {wrong}")).run("check").failure();
        assert!(error.contains("line 1: http.socket_mode: write a mode"), "{error}");
    }
}
