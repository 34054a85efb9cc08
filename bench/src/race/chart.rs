//! Gale's leads as bars, on a scale of powers of ten.

use super::report::short;

const WIDTH: f64 = 760.0;
const ROW: f64 = 28.0;
const TOP: f64 = 56.0;

/// Where a lead of 1 is, and how far ten times as much takes a bar.
const EVEN: f64 = 310.0;
const DECADE: f64 = 130.0;

pub struct Bar {
    pub work: &'static str,
    pub peer: &'static str,
    /// The least, the median and the greatest.
    pub leads: [f64; 3],
    pub target: f64,
}

pub fn draw(bars: &[Bar]) -> String {
    let x = |lead: f64| (EVEN + lead.log10() * DECADE).clamp(EVEN - 60.0, WIDTH - 45.0).round();
    let bottom = TOP + ROW * bars.len() as f64;
    let (height, labels) = (bottom + 28.0, bottom + 18.0);
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">"##
        ),
        format!(r#"<rect width="{WIDTH}" height="{height}" rx="6" fill="white"/>"#),
        r#"<text x="16" y="24" font-size="15" font-weight="bold">How many times better Gale is than the peer at its best</text>"#.into(),
        r##"<text x="16" y="42" fill="#59636e">The median of the rounds. A thin line is their range, and a diamond the target.</text>"##.into(),
    ];
    for lead in [1.0, 10.0, 100.0, 1000.0] {
        let at = x(lead);
        parts.push(format!(
            r##"<path d="M{at} {TOP}V{bottom}" stroke="#d1d9e0"/><text x="{at}" y="{labels}" text-anchor="middle" fill="#59636e">{lead}×</text>"##
        ));
    }
    for (index, Bar { work, peer, leads, target }) in bars.iter().enumerate() {
        let y = TOP + ROW * (index as f64 + 0.5);
        let ([least, median, greatest], goal, text) = (leads.map(x), x(*target), y + 4.0);
        let colour = if *peer == "Storm" { "#54aeff" } else { "#c297ff" };
        let (after, lead) = (greatest.max(goal).max(EVEN) + 10.0, short(leads[1]));
        parts.extend([
            format!(
                r##"<text x="16" y="{text}">{work} <tspan fill="#59636e">· {peer}</tspan></text>"##
            ),
            format!(r#"<path d="M{EVEN} {y}H{median}" stroke="{colour}" stroke-width="18"/>"#),
            format!(r##"<path d="M{least} {y}H{greatest}" stroke="#1f2328"/>"##),
            format!(
                r##"<path d="M{goal} {y}m-5 0l5 -5 5 5 -5 5z" fill="white" stroke="#1f2328"/>"##
            ),
            format!(r#"<text x="{after}" y="{text}" font-weight="bold">{lead}×</text>"#),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}
