//! The words that headers, rows of units and dates are made of.

use heck::ToSnakeCase;

/// English, and then German, French, Spanish, Italian, Portuguese and Dutch.
const NAME_WORDS: &str = "\
    account action address age amount answer article author balance brand category city class code \
    color colour column comment comments company content count country created currency customer \
    date day department desc description destination email employee event field file first \
    firstname gender group host id index item key kind label language last lastname lat latitude \
    level link location lon longitude memo message method model month name note notes number order \
    owner path payee phone position price product qty quantity question reason reference region \
    remarks result role score sex size sku source state status street subject summary surname tag \
    tags target team text time timestamp title topic total town type unit url user username value \
    vendor version word year zip \
    adresse anzahl artikel beschreibung betrag bezeichnung buchungstag datum firma jahr kategorie \
    konto kunde land menge nachname nr nummer ort plz preis stadt straße titel typ vorname wert \
    währung libellé montant nom pays prix prénom ville apellido cantidad ciudad descripción fecha \
    importe nombre país precio città cognome descrizione importo nome prezzo cidade valor bedrag \
    naam omschrijving plaats";

/// Also the types and the kinds of measurement that loggers and databases put below the names.
const UNIT_WORDS: &str = "\
    utc gmt cet est local ts rn s sec ms us ns min h hr hz khz rpm m mm cm km ft in mi g kg mg t lb \
    l ml v mv volts a ma w kw kwh mw wh j n pa hpa kpa mbar bar psi k c f deg degc degf degree \
    degrees celsius percent pct ppm ppb db dbm lux mph knots mol unitless eur usd gbp chf pcs \
    yyyy dd hh ss avg smp tot max std tmx tmn wvc int integer float double string str varchar bool \
    boolean datetime decimal numeric";

const CALENDAR_WORDS: &str = "\
    jan feb mar apr may jun jul aug sep oct nov dec january february march april june july august \
    sept september october november december mon tue wed thu fri sat sun monday tuesday wednesday \
    thursday friday saturday sunday t z am pm utc gmt";

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

/// Such as `city`, `Order No` or `customerId`.
pub fn is_usual_name(cell: &str) -> bool {
    const MAX_NAME_BYTES: usize = 32;
    let is_code = cell.bytes().filter(u8::is_ascii_digit).count() > 2;
    cell.len() <= MAX_NAME_BYTES && !is_code && {
        let name = cell.to_snake_case();
        name.split('_').count() <= 3 && name.split('_').any(|word| has(NAME_WORDS, word))
    }
}

/// Such as `degC`, `m/s`, `[kg]` or `%`.
pub fn is_unit(cell: &str) -> bool {
    const MAX_UNIT_BYTES: usize = 24;
    let is_bracketed = matches!(cell.as_bytes(), [b'[', .., b']'] | [b'(', .., b')']);
    let words = cell.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let is_sign = !cell.contains(char::is_alphanumeric) && cell.contains(['%', '$', '€', '£', '°']);
    let is_made_of_units = words.clone().next().is_some()
        && words.into_iter().all(|word| has(UNIT_WORDS, word))
        && !cell.starts_with(|first: char| first.is_ascii_digit())
        && (!cell.contains(|c: char| c.is_ascii_digit()) || cell.contains(['/', '^']));
    cell.len() <= MAX_UNIT_BYTES && (is_bracketed || is_sign || is_made_of_units)
}

pub fn is_calendar_word(word: &str) -> bool {
    has(CALENDAR_WORDS, word)
}
