//! Input: a DNS message. Writing it and parsing it again must give the same questions and records.

use oraclefuzz::*;
use simple_dns::{Packet, rdata::RData};

fn sections(packet: &Packet) -> String {
    let Packet { questions, answers, name_servers, additional_records, .. } = packet;
    format!("{questions:?} {answers:?} {name_servers:?} {additional_records:?}")
}

target!(|message: &[u8]| {
    let Ok(packet) = subject(|| Packet::parse(message)) else { return };
    // The fixed release too writes this type wrongly.
    let mut records =
        packet.answers.iter().chain(&packet.name_servers).chain(&packet.additional_records);
    assume!(!records.any(|it| matches!(it.rdata, RData::IPSECKEY(_))));
    let Ok(written) = subject(|| packet.build_bytes_vec()) else { return };
    let again = subject(|| Packet::parse(&written));
    check_eq!("round trip", again.ok().as_ref().map(sections), Some(sections(&packet)));
});
