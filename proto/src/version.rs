//! Which releases of Gale can work together.

use std::ops::RangeInclusive;

use tonic::codegen::http::HeaderMap;

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The protocols that this release speaks. Raise the end for a change that an older daemon would
/// misread, and the start only once a release has spoken both, so that upgrades can roll.
pub const PROTOCOLS: RangeInclusive<u32> = 1..=2;

/// The first protocol in which Nimbus keeps the blobs that a checkpoint's lists name.
pub const PART_LISTS: u32 = 2;

/// The first protocol in which a worker can migrate state, rewind and mute sinks, and knows cycles,
/// custom groupings and Java.
pub const EVOLUTION: u32 = 2;

/// The header that every call carries: the caller's release, and its first and last protocol.
pub const HEADER: &str = "gale-version";

pub fn own() -> String {
    format!("{RELEASE} {} {}", PROTOCOLS.start(), PROTOCOLS.end())
}

/// Refuses a caller that shares no protocol with this release. `me` is what the error calls this
/// daemon. A caller that is not Gale sends no header, and is let in.
pub fn check(headers: &HeaderMap, me: &str) -> tonic::Result<()> {
    let Some(said) = headers.get(HEADER) else { return Ok(()) };
    let mut words = said.to_str().unwrap_or_default().split(' ');
    let release = words.next().unwrap_or_default();
    let [first, last] = [(); 2].map(|()| words.next().and_then(|it| it.parse().ok()).unwrap_or(0));
    if first <= *PROTOCOLS.end() && *PROTOCOLS.start() <= last {
        return Ok(());
    }
    let older = if first > *PROTOCOLS.end() { me } else { "the caller" };
    Err(tonic::Status::unimplemented(format!(
        "{me} is Gale {RELEASE}, and cannot work with Gale {release:.40}; upgrade {older}"
    )))
}
