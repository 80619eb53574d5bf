//! The ratios to the peer, as pictures.

mod bars;
mod tokens;

pub(super) use bars::{Bar, bars};
pub(super) use tokens::{Point, against_tokens};

use svg::{
    Document,
    node::element::{Line, Rectangle, Text},
};

const WIDTH: f64 = 760.0;
const MARGIN: f64 = 16.0;
const ROW: f64 = 18.0;
/// Of what lies under the titles.
const TOP: f64 = MARGIN + 3.5 * ROW;

const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";
const GRID: &str = "#d8dee4";
/// Blue and orange stay apart in every common kind of colour blindness.
const FASTER: &str = "#2a6fbb";
const SLOWER: &str = "#d9730d";

/// A chart's items under each of its headings.
type Groups<T> = [(String, Vec<T>)];

/// A white page that ends at `bottom`, with a title and a subtitle.
fn page([title, subtitle]: &[String; 2], bottom: f64) -> Document {
    Document::new()
        .set("viewBox", (0, 0, WIDTH, bottom + MARGIN))
        .set("width", WIDTH)
        .set("font-family", "system-ui, sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(text(title, [MARGIN, MARGIN + 10.0], INK).set("font-size", 16))
        .add(text(subtitle, [MARGIN, MARGIN + 10.0 + ROW], FAINT))
}

/// A logarithmic axis.
struct Scale {
    values: [f64; 2],
    places: [f64; 2],
}

impl Scale {
    fn at(&self, value: f64) -> f64 {
        let ([least, most], [start, end]) = (self.values, self.places);
        let place = start + (end - start) * (value / least).log2() / (most / least).log2();
        (place * 10.0).round() / 10.0
    }
}

fn colour_of(ratio: f64) -> &'static str {
    if ratio >= 1.0 { FASTER } else { SLOWER }
}

fn line([x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str) -> Line {
    Line::new().set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2).set("stroke", colour)
}

/// The crate escapes markup, but XML has no form at all for most control characters.
fn text(content: &str, [x, y]: [f64; 2], colour: &str) -> Text {
    let content = content
        .replace(|it: char| it.is_control() || matches!(it, '\u{FFFE}' | '\u{FFFF}'), "\u{FFFD}");
    Text::new(content).set("x", format!("{x:.1}")).set("y", y).set("fill", colour)
}
