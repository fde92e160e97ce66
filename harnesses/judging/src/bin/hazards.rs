use oraclefuzz::{check, check_eq, subject, target};
use subject::hazards::{halvings, lowest_bit, square_and_six};

target!(|number: u8| {
    check_eq!("squares", subject(|| square_and_six(number)), u32::from(number).pow(2) + 6);
    subject(|| (halvings(number), lowest_bit(number)));
    check!("fails already", number != 77);
});
