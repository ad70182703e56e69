//! Rules about sizes, EDNS and the header.

use hickory_proto::op::ResponseCode::{self, Refused};
use hickory_proto::rr::RecordType::A;

use super::{Case, Outcome, Packet};

pub fn whole_udp_answers(case: &Case, _: &Outcome) -> Option<Outcome> {
    const A_RECORD_SIZE: usize = 16;
    let opt_record = match case.question.packet {
        Packet::Udp => 0,
        Packet::SmallEdns => 11,
        _ => return None,
    };
    let header_and_question = 12 + case.question.name.len() + 1 + 4;
    let room = 512_usize.saturating_sub(header_and_question + opt_record) / A_RECORD_SIZE;
    let mut outcome = case.with_kind(A);
    if outcome.answers.len() > room {
        // Any members will do, so expect those that keyway chose, if they are members.
        outcome.answers.sort_by_key(|record| !case.actual.answers.contains(record));
        outcome.answers.truncate(room);
        outcome.truncated = true;
    }
    Some(outcome)
}

pub fn edns(case: &Case, consul: &Outcome) -> Option<Outcome> {
    match case.question.packet {
        Packet::DnssecOk => Some(Outcome { dnssec_ok: true, ..consul.clone() }),
        Packet::EdnsVersion1 => Some(Outcome::bare(ResponseCode::BADVERS)),
        _ => None,
    }
}

pub fn class_and_opcode(case: &Case, _: &Outcome) -> Option<Outcome> {
    match case.question.packet {
        Packet::ChaosClass => Some(Outcome::bare(Refused)),
        Packet::Notify => Some(Outcome::bare(ResponseCode::NotImp)),
        _ => None,
    }
}
