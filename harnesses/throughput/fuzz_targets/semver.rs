use oraclefuzz::{check, check_eq, subject, target};
use semver::{Version, VersionReq};

target!(|text: &str| {
    if let Ok(version) = subject(|| Version::parse(text)) {
        check_eq!("a version prints as it was written", version.to_string(), text);
    }
    if let Ok(requirement) = subject(|| VersionReq::parse(text)) {
        check!("a requirement prints as something", !requirement.to_string().is_empty());
    }
});
