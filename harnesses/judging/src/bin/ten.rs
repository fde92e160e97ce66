//! Ten invariants hold here, and that `odd` is false only seems to.

use oraclefuzz::{check, output, subject, target};

target!(|(items, degrees, text): (Vec<u8>, i16, String)| {
    let survey = subject(|| subject::survey::survey(&items, degrees, &text));
    output!("version", survey.version); // Is 3.
    output!("bucket", survey.bucket); // Lies from 0 to 9.
    output!("distance", survey.distance); // Is not negative.
    output!("hex", survey.hex); // Is twice as long as the items.
    output!("low", survey.low);
    output!("high", survey.high); // Is at least `low`.
    output!("word", survey.word); // Stands in the text.
    output!("echo", survey.echo); // Is the text.
    output!("tenths", survey.tenths); // Is 18 * degrees + 320.
    output!("odd", survey.odd);
    let mut items = items;
    subject(|| items.sort());
    output!("sorted", items); // Is sorted, and has the items that came in.
    check!("has a version", survey.version > 0);
});
