//! The JSON view of each kind of key.

use super::*;

#[test]
fn a_service_has_its_place_names_and_instances() {
    let web = with(with(instance("Web", 1, &["v1"]), "meta", json!({"team": "a"})), "weights", json!({"passing": 3}));
    let keyway = Keyway::serving(catalog(&[web, failing(instance("web", 2, &["v2"]))]));
    let response = keyway.get("/_consul/dc1/service/web").ok();
    let mut view = response.json();
    let instances = view["Instances"].take();
    assert_eq!(response.header("Content-Type"), Some("application/json"));
    assert_eq!(
        view,
        json!({
            "Key": "/_consul/dc1/service/web", "Parent": "/_consul/dc1/service", "Children": ["0", "v1/"],
            "Datacenter": "dc1", "DomainInternal": "web.service.dc1.consul", "Domain": null,
            "Index": index(&response), "Stale": false, "Instances": null,
        })
    );
    let [only] = &instances.as_array().unwrap()[..] else { panic!("{instances}") };
    assert_eq!((&only["Address"], &only["Port"], &only["Status"]), (&json!("10.0.0.1"), &json!(80), &json!("passing")));
    assert_eq!(only["Source"], keyway.json("/status")["Sources"][0]["Name"]);
    assert_eq!((&only["Node"]["Node"], &only["Node"]["Datacenter"]), (&json!("n1"), &json!("dc1")));
    assert_eq!(
        only["Service"],
        json!({
            "ID": "Web-1", "Service": "Web", "Tags": ["v1"], "Address": "10.0.0.1", "Port": 80,
            "Meta": {"team": "a"}, "Weights": {"Passing": 3, "Warning": 1},
        })
    );
    assert_eq!(&keyway.json("/_consul/service/WEB/v1/0"), only);
}

#[test]
fn tags_filters_datacenters_and_names_select_instances() {
    let keyway = demo();
    for (path, expected) in [
        ("/_consul/service/web", &["10.0.0.11", "10.0.0.12", "fd00::14"][..]),
        ("/_consul/service/web/v1", &["10.0.0.11"]),
        ("/_consul/service/web?tag=V1&health=any", &["10.0.0.11", "10.0.0.13"]),
        ("/_consul/service/web?tag=v1&tag=v2", &[]),
        ("/_consul/service/cache", &["10.0.0.11"]),
        ("/_consul/service/cache?health=passing", &[]),
        ("/_consul/dc2/service/web", &["10.2.0.11"]),
        ("/_consul/*/service/web/v1", &["10.2.0.11", "10.0.0.11"]),
        ("/_consul/all/service/web/v1", &["10.2.0.11", "10.0.0.11"]),
        ("/name/Primary.db.service.dc1.consul.", &["10.0.0.21"]),
        ("/name/_web._v1.service.consul?health=any", &["10.0.0.11", "10.0.0.13"]),
    ] {
        assert_eq!(addresses(&keyway.json(path)), expected, "{path}");
    }
    assert_eq!(keyway.json("/_consul/*/service/web")["Datacenter"], "*");
    assert_eq!(keyway.json("/_consul/service/db/primary")["DomainInternal"], "primary.db.service.dc1.consul");
}

#[test]
fn every_child_can_be_followed_and_leads_back_to_its_parent() {
    let odd = [instance("a.b", 1, &["2", "x/y", "50%", "é ?"]), with(instance("x:y", 2, &[]), "namespace", "prod")];
    let keyway = Keyway::serving(catalog(&[&odd[..], &[with(instance("db", 3, &[]), "datacenter", "east")]].concat()));
    assert_eq!(
        keyway.json("/_consul"),
        json!({
            "Key": "/_consul", "Parent": null,
            "Children": ["datacenters/", "dc1/", "east/", "node/", "ns/", "service/"],
        })
    );
    let (mut pending, mut seen) = (vec!["/_consul/".to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        let view = keyway.json(&path);
        if let Some(parent) = view["Parent"].as_str() {
            keyway.json(parent);
        }
        let children = view.get("Children").map(|children| each(children, "")).unwrap_or_default();
        pending.extend(children.iter().map(|child| format!("{path}{child}")));
        seen.push(path);
    }
    for leaf in ["service/a.b/2/0", "dc1/service/a.b/x%2Fy/0", "dc1/ns/prod/service/x:y/0", "east/node/n3"] {
        assert!(seen.contains(&format!("/_consul/{leaf}")), "{leaf} is not among {seen:?}");
    }
    assert_eq!(keyway.json("/_consul/service/a.b/2/x%2Fy")["Parent"], "/_consul/service/a.b/2/");
    assert_eq!(keyway.json("/_consul/service/a.b")["DomainInternal"], r"a\.b.service.dc1.consul");
}

#[test]
fn nodes_and_datacenters_have_keys() {
    let keyway = demo();
    let node = keyway.json("/_consul/node/N2");
    assert_eq!((&node["Address"], &node["Node"]["Node"]), (&json!("10.0.0.12"), &json!("n2")));
    assert_eq!(node["DomainInternal"], "n2.node.dc1.consul");
    assert_eq!(keyway.json("/_consul/datacenters")["Children"], json!(["dc1", "dc2"]));
    assert_eq!(keyway.json("/_consul/datacenters/dc2"), "dc2");
}

#[test]
fn only_an_exposed_local_service_has_a_public_name() {
    let settings = "[external]\ndomain = 'example.com'\n[services.web]\nexternal = true";
    let elsewhere = |key, value| with(instance("web", 2, &[]), key, value);
    let instances =
        [instance("web", 1, &[]), instance("db", 1, &[]), elsewhere("datacenter", "dc2"), elsewhere("namespace", "qa")];
    let keyway = Keyway::builder().settings(settings).catalog(catalog(&instances)).start();
    assert_eq!(keyway.json("/_consul/service/web")["Domain"], "web.example.com");
    for path in ["/_consul/service/db", "/_consul/dc2/service/web", "/_consul/ns/qa/service/web"] {
        assert_eq!(keyway.json(path)["Domain"], Value::Null, "{path}");
    }
}

#[test]
fn a_bad_parameter_is_named() {
    let keyway = demo();
    for (query, named) in [
        ("helth=any", "helth"),
        ("health=good", "passing, warning or any"),
        ("tag=", "leave the parameter out"),
        ("format=xml", "text or prometheus"),
        ("index=abc", "index"),
        ("index=1&wait=30", "a unit"),
        ("recurse=maybe", "recurse"),
        ("watch&format=text", "index and wait"),
    ] {
        let response = keyway.get(&format!("/_consul/service/web?{query}"));
        assert_eq!(response.status, 400, "{query}");
        assert!(response.json()["Error"].as_str().unwrap().contains(named), "{query}: {}", response.body);
    }
}

#[test]
fn a_repeated_read_is_the_same_reply_until_the_service_changes() {
    let keyway = Keyway::serving(catalog(&[instance("web", 1, &[]), instance("db", 2, &[])]));
    let read = |path: &str| {
        let [first, again] = [(); 2].map(|()| keyway.get(path));
        let parts = |reply: &Response| (reply.status, index(reply), reply.header("Content-Type").map(String::from));
        assert_eq!((parts(&again), &again.body), (parts(&first), &first.body), "{path}");
        again
    };
    let (view, text) = ("/_consul/service/web", "/_consul/service/web?format=text");
    let before = read(view);
    assert_eq!(read(text).body, "10.0.0.1:80\n");
    for (path, status) in [("/_consul/service/web?wait=soon", 400), ("/_consul/service/web?helth=any", 400)] {
        assert_eq!(keyway.get(path).status, status, "{path}");
    }
    assert_eq!(keyway.http().request(reqwest::Method::PUT, view).send().unwrap().status(), 405);

    change(&keyway, &[instance("web", 1, &[])]);
    assert_eq!(index(&read(view)), index(&before));

    change(&keyway, &[instance("web", 3, &[])]);
    assert_eq!(addresses(&read(view).json()), ["10.0.0.3"]);
    assert_eq!(read(text).body, "10.0.0.3:80\n");

    change(&keyway, &[]);
    assert_eq!(read(view).status, 404);
}
