//! Which upstream is asked, and which replies are believed.

use std::collections::HashSet;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::super::exchange::Failure;
use super::*;

#[tokio::test]
async fn a_failing_upstream_is_passed_over_and_then_asked_last() {
    let answering = |code| Scripted::start(move |query, _| vec![reply(query, code)]);
    let referring = Scripted::start(|query, _| {
        let mut referral = reply(query, ResponseCode::NoError);
        referral.metadata.recursion_available = false;
        vec![referral]
    });
    for bad in [
        Scripted::silent().await,
        answering(ResponseCode::ServFail).await,
        answering(ResponseCode::Refused).await,
        referring.await,
    ] {
        let good = Scripted::answering(0, 2).await;
        let (forwarder, stats) = start(&settings(&[&bad, &good]));
        for _ in 0..5 {
            assert_eq!(host(&ask(&forwarder, NAME).await.unwrap()), 2);
        }
        assert_eq!((bad.asked(), stats.upstream_errors.get()), (1, 1));
    }
}

#[tokio::test]
async fn silence_is_a_timeout_and_a_closed_port_is_not() {
    let silent = Scripted::silent().await;
    let (forwarder, _) = start(&Settings { timeout: Duration::from_millis(50), ..settings(&[&silent]) });
    let error = ask(&forwarder, NAME).await.unwrap_err();
    assert_eq!(error, Error::Upstream(silent.address, Failure::Timeout));

    // Connected elsewhere, the socket keeps its port but is closed to the forwarder.
    let closed = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    closed.connect(silent.address).await.unwrap();
    let (forwarder, _) =
        start(&Settings { upstreams: vec![Upstream::Address(closed.local_addr().unwrap())], ..Settings::default() });
    let error = ask(&forwarder, NAME).await.unwrap_err();
    assert!(matches!(error, Error::Upstream(_, Failure::Unreachable(_))));
}

#[tokio::test]
async fn only_a_reply_to_the_question_is_believed() {
    let upstream = Scripted::start(|query, _| {
        let mut wrong = vec![reply_with_a(query, 60, 1); 5];
        wrong[0].metadata.id ^= 1;
        wrong[1].queries[0].name = name("other.example.");
        wrong[2].queries[0].query_type = RecordType::AAAA;
        wrong[3].queries.clear();
        wrong[4].metadata.message_type = query.message_type;
        wrong.push(reply_with_a(query, 60, 2));
        wrong
    })
    .await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    assert_eq!(host(&ask(&forwarder, NAME).await.unwrap()), 2);
}

#[tokio::test]
async fn record_data_passes_unchanged_even_if_hickory_would_reject_it() {
    let opaque = |code, rdata| Record::from_rdata(name(NAME), 0, RData::Unknown { code, rdata });
    let records = [
        opaque(RecordType::Unknown(65_280), rdata::NULL::new()),
        opaque(RecordType::HTTPS, rdata::NULL::with(vec![0xFF])),
    ];
    let sent = records.clone();
    let upstream = Scripted::start(move |query, _| {
        let mut reply = reply(query, ResponseCode::NoError);
        reply.add_answers(sent.clone());
        vec![reply]
    })
    .await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    assert_eq!(ask(&forwarder, NAME).await.unwrap().answers(), records);
}

#[tokio::test]
async fn an_extended_code_is_not_taken_for_an_empty_answer() {
    let upstream = Scripted::start(|query, _| {
        let mut reply = reply(query, ResponseCode::BADVERS);
        reply.edns = query.edns.clone();
        vec![reply]
    })
    .await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    assert!(matches!(ask(&forwarder, NAME).await, Err(Error::Upstream(_, Failure::Code(_)))));
}

#[tokio::test]
async fn an_upstream_that_fails_every_name_goes_last_but_not_for_one() {
    let flaky = Scripted::start(|query, _| match query.queries[0].name.to_ascii().starts_with("bad") {
        true => vec![reply(query, ResponseCode::ServFail)],
        false => vec![reply_with_a(query, 0, 1)],
    })
    .await;
    let second = Scripted::answering(0, 2).await;
    let (forwarder, _) = start(&settings(&[&flaky, &second]));
    let mut answered_by = Vec::new();
    for name in [NAME, "bad1.", "bad1.", "bad1.", NAME, "bad1.", "bad2.", "bad3.", NAME] {
        answered_by.push(host(&ask(&forwarder, name).await.unwrap()));
    }
    assert_eq!(answered_by, [1, 2, 2, 2, 1, 2, 2, 2, 2]);
}

#[tokio::test]
async fn ids_and_ports_follow_no_sequence() {
    let upstream = Scripted::answering(0, 1).await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    for _ in 0..20 {
        ask(&forwarder, NAME).await.unwrap();
    }
    let seen = upstream.seen.lock().unwrap();
    let (ids, ports): (Vec<_>, Vec<_>) = seen.iter().map(|(q, from)| (q.id, from.port())).unzip();
    for numbers in [ids, ports] {
        let steps = numbers.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        assert!(steps.collect::<HashSet<_>>().len() > 15, "{numbers:?}");
    }
}

#[tokio::test]
async fn an_upstream_that_rejects_edns_is_asked_without() {
    let upstream = Scripted::start(|query, _| match query.edns {
        Some(_) => vec![Message::error_msg(query.id, OpCode::Query, ResponseCode::FormErr)],
        None => vec![reply_with_a(query, 60, 1)],
    })
    .await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    assert_eq!(host(&ask(&forwarder, NAME).await.unwrap()), 1);
}

#[tokio::test]
async fn a_truncated_reply_is_fetched_over_tcp() {
    let (listener, socket) = loop {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        if let Ok(socket) = UdpSocket::bind(listener.local_addr().unwrap()).await {
            break (listener, socket);
        }
    };
    let upstream = Scripted::on(socket, |query, _| vec![reply_with_a(query, 60, 1).truncate()]);
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut query = vec![0; stream.read_u16().await.unwrap().into()];
        stream.read_exact(&mut query).await.unwrap();
        let whole = reply_with_a(&Message::from_vec(&query).unwrap(), 60, 2);
        let bytes = whole.to_vec().unwrap();
        stream.write_u16(bytes.len() as u16).await.unwrap();
        stream.write_all(&bytes).await.unwrap();
    });
    let (forwarder, _) = start(&settings(&[&upstream]));
    assert_eq!(host(&ask(&forwarder, NAME).await.unwrap()), 2);
}

#[tokio::test]
async fn the_longest_zone_wins() {
    let (default, corp) = (Scripted::answering(0, 1).await, Scripted::answering(0, 2).await);
    let mut settings = settings(&[&default]);
    settings.zones.extend([
        ("corp".parse().unwrap(), vec![Upstream::Address(corp.address)]),
        ("lab.corp".parse().unwrap(), vec![]),
    ]);
    let (forwarder, _) = start(&settings);
    assert_eq!(host(&ask(&forwarder, "notcorp.").await.unwrap()), 1);
    assert_eq!(host(&ask(&forwarder, "a.corp.").await.unwrap()), 2);
    assert!(!forwarder.covers(&wire_name("a.lab.corp").unwrap()));
    let (default, corp) = (default.address, corp.address);
    let expected = format!("{default}; {corp} for corp; none for lab.corp");
    assert_eq!(forwarder.describe(), expected);
}

#[tokio::test]
async fn a_returning_probe_takes_an_upstream_out_of_use_until_one_does_not() {
    let upstream = Scripted::answering(0, 1).await;
    let (forwarder, stats) = start(&settings(&[&upstream]));
    forwarder.start_upkeep();
    until(async || upstream.asked() == 1).await;
    let probe = upstream.seen.lock().unwrap()[0].0.queries[0].name.clone();

    let anothers_probe = "keyway-probe-0123456789abcdef.";
    ask(&forwarder, anothers_probe).await.unwrap();
    for name in [&probe.to_ascii(), NAME] {
        let error = ask(&forwarder, name).await.unwrap_err();
        assert_eq!(error, Error::Loop(upstream.address));
    }
    assert_eq!(stats.loops.get(), 1);
    until(async || ask(&forwarder, NAME).await.is_ok()).await;

    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    drop(forwarder);
    until(async || tasks() == 1).await; // The upstream's.
}
