use tonic::Code;

use super::*;

#[test]
fn it_opens_no_port_unless_asked_and_a_reload_opens_and_closes_one() {
    let keyway = Keyway::builder().catalog(on_ports(&[("web", 80)])).settings("xds.max_names = 5").start();
    assert_eq!(keyway.listeners("xds"), [""; 0]);
    keyway.wait_for_log("[xds] has no effect");

    let address = free_addr();
    keyway.write_settings(format!("xds.listen = ['{address}']"));
    keyway.signal(Signal::SIGHUP);
    keyway.wait_for_log("reloaded the settings");
    let mut following = Client::to(address).following(WEB);
    following.wait_for_endpoints(&["10.0.0.1:80"]);
    keyway.write_settings("# nothing");
    keyway.signal(Signal::SIGHUP);
    assert_eq!(following.stream.refusal().code(), Code::Unavailable);
}

#[test]
fn the_token_and_the_allow_list_apply_over_tls_and_to_open_streams() {
    let ca = Ca::generate();
    let own = ca.issue("server", &["127.0.0.1"]);
    let settings =
        format!("[xds]\ntoken_file = 'token'\ntls = {{ cert_file = {:?}, key_file = {:?} }}\n", own.cert, own.key);
    let keyway = with_xds().catalog(on_ports(&[("web", 80)])).settings(&settings).file("token", "old").start();
    let with = |token| Client { token, tls: Some(ca.client_config()), ..client(&keyway) };
    assert!(Client { token: Some("old"), ..client(&keyway) }.incremental().is_err());
    for token in [None, Some("wrong")] {
        assert_eq!(with(token).incremental().err().unwrap().code(), Code::Unauthenticated);
    }

    let mut following = with(Some("old")).following(WEB);
    following.wait_for_endpoints(&["10.0.0.1:80"]);
    keyway.write("token", "new");
    assert_eq!(following.stream.refusal().code(), Code::Unauthenticated);

    let mut stream = with(Some("new")).incremental().unwrap();
    keyway.write_settings(settings + "allow = ['127.0.0.2']");
    keyway.signal(Signal::SIGHUP);
    assert!(stream.refusal().message().contains("xds.allow"));
    assert!(with(Some("new")).incremental().is_err());
    assert_eq!(metric(&keyway, "refusals_total"), 3.0);
}

#[test]
fn streams_names_and_requests_are_bounded() {
    let settings = "xds = { max_streams = 6, max_names = 2 }";
    let keyway = with_xds().catalog(on_ports(&[("web", 80)])).settings(settings).start();
    let [mut first, mut second, _third] = [(); 3].map(|()| client(&keyway).state_of_the_world().unwrap());
    assert!(client(&keyway).state_of_the_world().err().unwrap().message().contains("xds.max_streams"));

    first.send(asking(ENDPOINTS, &["a.service.consul", "b.service.consul", "c.service.consul"]));
    assert!(first.refusal().message().contains("xds.max_names"));
    second.send(asking(ENDPOINTS, &[&"x".repeat(5 << 20)]));
    assert_eq!(second.refusal().code(), Code::OutOfRange);
    eventually_eq("their places to be free", || metric(&keyway, "streams"), 1.0);
    client(&keyway).following(WEB).wait_for_endpoints(&["10.0.0.1:80"]);
}
