//! The hosts of `allow.http` and `--allow-net`.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

/// `example.com`, `*.example.com`, `[::1]` or `*`, on any port unless `:port` follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts {
    /// In lower case, as a URL spells it.
    name: String,
    port: Option<u16>,
}

impl Hosts {
    /// The one host that a URL names.
    pub fn exactly(name: &str, port: u16) -> Self {
        Self { name: name.trim_end_matches('.').to_ascii_lowercase(), port: Some(port) }
    }

    /// Whether every host and port of `other` is one of these.
    pub fn covers(&self, other: &Self) -> bool {
        let has_name = match self.name.strip_prefix('*') {
            Some(suffix) => other.name.ends_with(suffix),
            None => self.name == other.name,
        };
        has_name && self.port.is_none_or(|port| other.port == Some(port))
    }
}

impl FromStr for Hosts {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "write `example.com`, `example.com:8080` or `*.example.com`";
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| FORMS)?)),
            None => (text, None),
        };
        if let Some(address) = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let address: Ipv6Addr = address.parse().map_err(|_| FORMS)?;
            return Ok(Self { name: format!("[{address}]"), port });
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_valid =
            name == "*" || name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label);
        is_valid.then(|| Self { name: name.to_ascii_lowercase(), port }).ok_or(FORMS)
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(wide: &str, narrow: &str) -> bool {
        wide.parse::<Hosts>().unwrap().covers(&narrow.parse().unwrap())
    }

    #[test]
    fn a_pattern_covers_only_its_own_hosts_and_port() {
        assert!(covers("Example.com", "example.com:81") && covers("[0::1]", "[::1]:80"));
        assert!(covers("*.example.com", "a.b.example.com") && covers("*:443", "*.org:443"));
        for outside in ["example.com", "badexample.com", "a.example.com.org", "*", "*.com"] {
            assert!(!covers("*.example.com", outside), "{outside}");
        }
        assert!(!covers("example.com:80", "example.com") && !covers("a:80", "a:81"));
        assert!(!covers("a.example.com", "*.example.com"));
    }

    #[test]
    fn a_url_is_not_a_host() {
        for wrong in
            ["https://example.com", "example.com/a", "", "a..b", "a*.com", "::1", "a:99999"]
        {
            assert!(wrong.parse::<Hosts>().is_err(), "{wrong}");
        }
    }
}
