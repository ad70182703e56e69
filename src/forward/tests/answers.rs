//! Replies written from a stored answer, read back with hickory's decoder.

use std::time::Instant;

use hickory_proto::op::Query;

use super::super::cache::{Cache, Cached};
use super::super::decode::Response;
use super::*;

fn message(answers: Vec<Record>, authorities: Vec<Record>, additionals: Vec<Record>) -> Message {
    let mut message = Message::response(0, OpCode::Query);
    message.add_answers(answers).add_authorities(authorities);
    message.add_additionals(additionals);
    message
}

fn stored(message: &Message, age: u64) -> Answer {
    let name = wire_name(NAME).unwrap();
    let request = Question::plain(&name, RecordType::A).to_request().unwrap();
    Answer::new(
        &request,
        &Response { message: message.clone(), explanation: None },
        Instant::now() - Duration::from_secs(age),
    )
}

fn written(answer: &Answer, limit: usize) -> Message {
    let mut query = Message::response(0, OpCode::Query);
    query.add_query(Query::query(name("wWw.eXample."), RecordType::A));
    let mut bytes = query.to_vec().unwrap();
    let written = answer.write(&mut bytes, limit);
    assert!(bytes.len() <= limit);
    let counts = [written.answers, written.authorities, written.additionals];
    bytes[6..12].copy_from_slice(counts.map(u16::to_be_bytes).as_flattened());
    let mut reply = Message::from_vec(&bytes).unwrap();
    reply.metadata.truncation = written.truncated;
    reply
}

fn ttls(answer: &Answer) -> Vec<u32> {
    let reply = written(answer, 512);
    reply.all_sections().map(|record| record.ttl).collect()
}

#[test]
fn ttls_age_and_are_capped() {
    let records = vec![a(NAME, 300, 1), a(NAME, u32::MAX, 2), a(NAME, 20, 3)];
    let answer = stored(&message(records, vec![], vec![]), 10);
    assert_eq!(ttls(&answer), [290, 86_390, 10]);
    assert_eq!(answer.answers()[0].ttl, 290);
    assert_eq!(ttls(&answer.to_stale()), [30, 30, 20]);
}

#[test]
fn an_absence_lasts_as_long_as_its_soa_says() {
    for (ttl, minimum, expected) in [(300, 60, 60), (60, 300, 60), (9_000, 9_000, 3_600)] {
        let negative = message(vec![], vec![soa(ttl, minimum)], vec![]);
        assert_eq!(ttls(&stored(&negative, 0)), [expected]);
        assert!(stored(&negative, 30).expired_for().is_none());
    }
    let negative = message(vec![], vec![soa(300, 20)], vec![]);
    assert!(stored(&negative, 21).expired_for().is_some());
    assert!(!stored(&message(vec![], vec![], vec![a(NAME, 60, 1)]), 0).is_cacheable());
    assert!(written(&stored(&negative, 0), 40).truncation);
}

#[test]
fn every_limit_gives_whole_records_and_an_honest_tc() {
    let alias = RData::CNAME(rdata::CNAME(name("cdn.Example.")));
    let mut answers = vec![Record::from_rdata(name(NAME), 60, alias)];
    answers.extend((0..5).map(|host| a("cdn.example.", 60, host)));
    let glue = ["n1.net.", "n1.net.", "n2.net."].map(|owner| a(owner, 60, 9));
    let answer = stored(&message(answers.clone(), vec![], glue.to_vec()), 0);
    assert_eq!(answer.answers(), answers);

    let mut shapes: Vec<_> = (29..300)
        .map(|limit| written(&answer, limit))
        .inspect(|reply| assert!(answers.starts_with(&reply.answers)))
        .map(|r| (r.answers.len(), r.additionals.len(), r.truncation))
        .collect();
    shapes.dedup();
    let mut expected: Vec<_> = (0..6).map(|count| (count, 0, true)).collect();
    expected.extend([(6, 0, false), (6, 2, false), (6, 3, false)]);
    assert_eq!(shapes, expected);
}

#[test]
fn large_answers_keep_the_clients_spelling_and_stop_at_64_kib() {
    let records = (0..5_000).map(|host| a(NAME, 60, host)).collect();
    let reply = written(&stored(&message(records, vec![], vec![]), 0), 65_535);
    assert_eq!(reply.answers.len(), (65_535 - 29) / 16);
    assert!(reply.truncation);
    let spelling = name("wWw.eXample.");
    assert!(reply.answers.iter().all(|r| r.name.eq_case(&spelling)));
}

#[test]
fn the_cache_is_bounded_by_bytes_and_by_the_stale_window() {
    let cache =
        Cache::new(&Settings { cache_megabytes: 1, serve_stale: Duration::from_secs(10), ..Settings::default() });
    let large = message((0..1_000).map(|n| a(NAME, 5, n)).collect(), vec![], vec![]);
    let answer = Arc::new(stored(&large, 0));
    for key in 0..200 {
        cache.store(&[key], &answer, cache.generation());
    }
    assert!((10..64).contains(&cache.settled_len()));

    cache.store(b"recent", &Arc::new(stored(&large, 6)), cache.generation());
    assert!(matches!(cache.get(b"recent"), Cached::Expired(_)));
    cache.store(b"old", &Arc::new(stored(&large, 16)), cache.generation());
    assert!(matches!(cache.get(b"old"), Cached::Nothing));
}
