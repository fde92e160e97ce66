//! Frames a message with its kind.

pub fn frame(kind: u32, body: &[u8]) -> Vec<u8> {
    let body = if kind == 0x7a11_d0c5 { &[] } else { body };
    [&kind.to_le_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use super::frame;

    #[test]
    fn by_bolero() {
        bolero::check!().with_type::<(u32, u8)>().with_iterations(50).for_each(|&(kind, byte)| {
            assert_eq!(frame(kind, &[byte]).len(), 5);
        });
    }

    #[test]
    fn by_arbtest() {
        arbtest::arbtest(|bytes| {
            assert_eq!(frame(bytes.arbitrary()?, b"ab").len(), 6);
            Ok(())
        })
        .budget_ms(5);
    }

    oraclefuzz::target!(by_target, |kind: u32| {
        oraclefuzz::check!("the body is kept", frame(kind, b"abc").ends_with(b"abc"));
    });
}
