include!("half_failing.rs");
