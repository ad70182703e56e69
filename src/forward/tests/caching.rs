//! What is cached, merged, refused and served stale.

use futures_util::future::join_all;

use super::*;

/// Asks once, and waits for the answer to expire.
async fn prime(forwarder: &Arc<Forwarder>) {
    assert!(!ask(forwarder, NAME).await.unwrap().is_stale());
    let name = wire_name(NAME).unwrap();
    let question = Question::plain(&name, RecordType::A);
    until(async || forwarder.cached(question).is_none()).await;
}

#[tokio::test]
async fn type_and_dnssec_flags_are_passed_on_and_cached_apart() {
    let upstream = Scripted::answering(300, 1).await;
    let (forwarder, stats) = start(&settings(&[&upstream]));
    let name = wire_name(NAME).unwrap();
    for (record_type, dnssec_ok, checking_disabled) in
        [(1, false, false), (28, false, false), (1, true, false), (1, false, true)]
    {
        let question = Question { name: &name, record_type, dnssec_ok, checking_disabled };
        assert!(forwarder.cached(question).is_none());
        forwarder.resolve(question).await.unwrap();
        assert!(forwarder.cached(question).is_some());
        let (sent, _) = upstream.seen.lock().unwrap().last().cloned().unwrap();
        assert_eq!(sent.checking_disabled, checking_disabled);
        assert_eq!(sent.edns.unwrap().flags().dnssec_ok, dnssec_ok);
    }
    assert_eq!((stats.hits.get(), stats.misses.get()), (4, 4));
}

#[tokio::test]
async fn identical_questions_share_a_forward_and_ttl_0_is_not_kept() {
    let upstream = Scripted::answering(0, 1).await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    let answers = join_all((0..20).map(|_| ask(&forwarder, NAME))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(upstream.asked(), 1);
    ask(&forwarder, NAME).await.unwrap();
    assert_eq!(upstream.asked(), 2);
}

#[tokio::test]
async fn past_the_bound_new_questions_are_refused_until_there_is_room() {
    let upstream = Scripted::answering(0, 1).await;
    let (forwarder, stats) = start(&Settings { max_in_flight: 2, ..settings(&[&upstream]) });
    let answers = join_all(["a.", "b.", "c.", "a."].map(|name| ask(&forwarder, name))).await;
    let errors: Vec<_> = answers.into_iter().map(Result::err).collect();
    assert_eq!(errors, [None, None, Some(Error::Busy), None]);
    assert_eq!(stats.refusals.get(), 1);
    ask(&forwarder, "c.").await.unwrap();
}

#[tokio::test]
async fn stale_data_stands_in_and_the_upstream_is_left_alone_for_a_while() {
    let upstream = Scripted::start(|query, number| match number {
        0 => vec![reply_with_a(query, 1, 7)],
        _ => vec![reply(query, ResponseCode::ServFail)],
    })
    .await;
    let (forwarder, stats) = start(&settings(&[&upstream]));
    prime(&forwarder).await;
    for _ in 0..10 {
        let answer = ask(&forwarder, NAME).await.unwrap();
        assert_eq!((answer.is_stale(), host(&answer)), (true, 7));
    }
    assert_eq!((upstream.asked(), stats.stale_answers.get()), (2, 10));
}

#[tokio::test]
async fn a_slow_refresh_gives_stale_data_and_still_fills_the_cache() {
    // Only the second resend of the refresh is answered, which is after the client's patience.
    let upstream = Scripted::start(|query, number| match number {
        0 => vec![reply_with_a(query, 1, 1)],
        1 | 2 => vec![],
        _ => vec![reply_with_a(query, 300, 2)],
    })
    .await;
    let (forwarder, _) = start(&Settings { timeout: Duration::from_secs(30), ..settings(&[&upstream]) });
    prime(&forwarder).await;
    assert!(ask(&forwarder, NAME).await.unwrap().is_stale());
    let name = wire_name(NAME).unwrap();
    let question = Question::plain(&name, RecordType::A);
    until(async || forwarder.cached(question).is_some_and(|a| host(&a) == 2)).await;
}

#[tokio::test]
async fn a_name_that_is_gone_does_not_come_back_as_stale() {
    let upstream = Scripted::start(|query, number| match number {
        0 => vec![reply_with_a(query, 1, 1)],
        1 => vec![reply(query, ResponseCode::NXDomain)],
        _ => vec![reply(query, ResponseCode::ServFail)],
    })
    .await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    prime(&forwarder).await;
    assert_eq!(ask(&forwarder, NAME).await.unwrap().code(), 3);
    assert!(ask(&forwarder, NAME).await.is_err());
}

#[tokio::test]
async fn addresses_tell_a_failure_from_an_absence() {
    let upstream = Scripted::start(|query, _| {
        let question = &query.queries[0];
        vec![match (&*question.name.to_ascii(), question.query_type) {
            ("host.example.", RecordType::A) => reply_with_a(query, 60, 1),
            ("gone.example.", _) => reply(query, ResponseCode::NXDomain),
            _ => reply(query, ResponseCode::ServFail),
        }]
    })
    .await;
    let (forwarder, _) = start(&settings(&[&upstream]));
    let found = forwarder.addresses("Host.example").await.unwrap();
    assert_eq!(found, [Ipv4Addr::new(198, 18, 0, 1)]);
    let gone = forwarder.addresses("gone.example").await;
    assert_eq!(gone, Err(Error::NoAddress("gone.example".into())));
    let broken = forwarder.addresses("broken.example").await;
    assert!(matches!(broken, Err(Error::Upstream(..))));
}

#[tokio::test]
async fn our_own_lookups_pass_while_clients_fill_the_bound() {
    let upstream = Scripted::start(|query, _| match &*query.queries[0].name.to_ascii() {
        "stuck." => vec![],
        _ => vec![reply_with_a(query, 0, 1)],
    })
    .await;
    let (forwarder, _) =
        start(&Settings { max_in_flight: 1, timeout: Duration::from_secs(60), ..settings(&[&upstream]) });
    assert!(futures_util::FutureExt::now_or_never(ask(&forwarder, "stuck.")).is_none());
    assert_eq!(ask(&forwarder, NAME).await.unwrap_err(), Error::Busy);
    assert_eq!(forwarder.addresses(NAME).await.unwrap()[0], Ipv4Addr::new(198, 18, 0, 1));
}
