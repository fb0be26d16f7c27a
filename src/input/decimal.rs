//! Typed numbers as plain decimal text, without a detour through floats.

/// `digits` times ten to the power of `exponent`. `digits` does not end in 0, unless it is 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Decimal {
    is_negative: bool,
    digits: u128,
    exponent: i32,
}

impl Decimal {
    /// Reads `-12.5` or `1.25E+1`, with up to 37 digits and within the range of a double.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = 0;
        for byte in whole.bytes().chain(fraction.bytes()) {
            if !byte.is_ascii_digit() || digits >= 10_u128.pow(36) {
                return None;
            }
            digits = digits * 10 + u128::from(byte - b'0');
        }
        let exponent = exponent.parse::<i32>().ok()?.checked_sub(fraction.len() as i32)?;
        let is_number = whole.len() + fraction.len() > 0 && (-400..=400).contains(&exponent);
        is_number.then(|| Self { is_negative: text.starts_with('-'), digits, exponent }.trimmed())
    }

    fn trimmed(mut self) -> Self {
        if self.digits == 0 {
            return Self { is_negative: false, digits: 0, exponent: 0 };
        }
        while self.digits.is_multiple_of(10) {
            self.digits /= 10;
            self.exponent += 1;
        }
        self
    }

    /// The number of digits before the point; zero or less below 1.
    pub fn magnitude(self) -> i32 {
        self.digits.checked_ilog10().map_or(1, |log| log as i32 + 1) + self.exponent
    }

    pub fn is_zero(self) -> bool {
        self.digits == 0
    }

    /// Rounds half away from zero.
    pub fn rounded(self, decimals: i32) -> Self {
        let Ok(dropped @ 1..) = u32::try_from(-decimals - self.exponent) else { return self };
        let digits = 10_u128.checked_pow(dropped).map_or(0, |unit| (self.digits + unit / 2) / unit);
        Self { digits, exponent: -decimals, ..self }.trimmed()
    }

    /// Writes no exponent, and at least `whole_digits` digits before the point.
    pub fn write(self, whole_digits: usize, out: &mut String) {
        let zeros = |count: i32| std::iter::repeat_n('0', count.max(0) as usize);
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.digits);
        let magnitude = self.magnitude();
        let (whole, fraction) = digits.split_at(digits.len().min(magnitude.max(0) as usize));
        out.extend(self.is_negative.then_some('-'));
        out.extend(zeros(whole_digits.max(1) as i32 - magnitude.max(0)));
        out.push_str(whole);
        out.extend(zeros(self.exponent));
        if !fraction.is_empty() {
            out.push('.');
            out.extend(zeros(-magnitude));
            out.push_str(fraction);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(text: &str) -> Option<String> {
        let mut out = String::new();
        Decimal::parse(text)?.write(1, &mut out);
        Some(out)
    }

    #[test]
    fn writes_what_the_standard_library_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let number = f64::from(random.i32(..)) * 10_f64.powi(random.i32(-20..20));
            assert_eq!(plain(&format!("{number:e}")), Some(number.to_string()));
        }
        assert_eq!(plain("-0.0").as_deref(), Some("0"));
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in ["", "-", ".", "1e", "1e999", "1e-2147483648", "NaN", "1,5", "--1", &"9".repeat(40)] {
            assert_eq!(plain(text), None, "{text}");
        }
    }
}
