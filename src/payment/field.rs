//! The fields of a payment: their names, what each may hold, and where each stands in a record.

use Field::*;

/// One value of a payment. "Own" is the ordering side: the debtor of a transfer, the creditor of a debit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    Amount,
    Currency,
    Date,
    EndToEndId,
    InstructionId,
    OwnName,
    OwnIban,
    OwnAccount,
    OwnBic,
    OwnStreet,
    OwnBuilding,
    OwnPostcode,
    OwnTown,
    OwnCountry,
    OwnLine1,
    OwnLine2,
    OtherName,
    OtherIban,
    OtherAccount,
    OtherBic,
    OtherStreet,
    OtherBuilding,
    OtherPostcode,
    OtherTown,
    OtherCountry,
    OtherLine1,
    OtherLine2,
    Remittance,
    Reference,
    Purpose,
    CategoryPurpose,
    BatchBooking,
    UltimateDebtor,
    UltimateCreditor,
    Priority,
    Instant,
    ChargeBearer,
    CreditorId,
    Scheme,
    SequenceType,
    MandateId,
    MandateDate,
    OriginalMandateId,
    OriginalCreditorId,
    OriginalCreditorName,
    OriginalDebtorIban,
    /// Which of the profile's payment types fits. It is worked out, never read.
    Type,
}

/// What a field may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Amount,
    Currency,
    Date,
    /// Text as long as the profile allows a name.
    Name,
    /// Text of at most so many characters, converted to the profile's set.
    Text(usize),
    /// At most so many characters of the basic set, never converted.
    Id(usize),
    Iban,
    Bic,
    Country,
    CreditorId,
    Reference,
    /// A purpose code of four letters or digits.
    Code,
    /// One of these words, which are in byte order.
    Choice(&'static [&'static str]),
}

/// Each field with its name in transfers and in debits; empty where it has no place.
const NAMES: [(Field, &str, &str); Field::COUNT] = [
    (Amount, "amount", "amount"),
    (Currency, "currency", "currency"),
    (Date, "execution_date", "collection_date"),
    (EndToEndId, "end_to_end_id", "end_to_end_id"),
    (InstructionId, "instruction_id", "instruction_id"),
    (OwnName, "debtor_name", "creditor_name"),
    (OwnIban, "debtor_iban", "creditor_iban"),
    (OwnAccount, "debtor_account", "creditor_account"),
    (OwnBic, "debtor_bic", "creditor_bic"),
    (OwnStreet, "debtor_street", "creditor_street"),
    (OwnBuilding, "debtor_building", "creditor_building"),
    (OwnPostcode, "debtor_postcode", "creditor_postcode"),
    (OwnTown, "debtor_town", "creditor_town"),
    (OwnCountry, "debtor_country", "creditor_country"),
    (OwnLine1, "debtor_address_line", "creditor_address_line"),
    (OwnLine2, "debtor_address_line_2", "creditor_address_line_2"),
    (OtherName, "creditor_name", "debtor_name"),
    (OtherIban, "creditor_iban", "debtor_iban"),
    (OtherAccount, "creditor_account", "debtor_account"),
    (OtherBic, "creditor_bic", "debtor_bic"),
    (OtherStreet, "creditor_street", "debtor_street"),
    (OtherBuilding, "creditor_building", "debtor_building"),
    (OtherPostcode, "creditor_postcode", "debtor_postcode"),
    (OtherTown, "creditor_town", "debtor_town"),
    (OtherCountry, "creditor_country", "debtor_country"),
    (OtherLine1, "creditor_address_line", "debtor_address_line"),
    (OtherLine2, "creditor_address_line_2", "debtor_address_line_2"),
    (Remittance, "remittance", "remittance"),
    (Reference, "creditor_reference", "creditor_reference"),
    (Purpose, "purpose", "purpose"),
    (CategoryPurpose, "category_purpose", "category_purpose"),
    (BatchBooking, "batch_booking", "batch_booking"),
    (UltimateDebtor, "ultimate_debtor_name", "ultimate_debtor_name"),
    (UltimateCreditor, "ultimate_creditor_name", "ultimate_creditor_name"),
    (Priority, "priority", ""),
    (Instant, "instant", ""),
    (ChargeBearer, "charge_bearer", ""),
    (CreditorId, "", "creditor_id"),
    (Scheme, "", "scheme"),
    (SequenceType, "", "sequence_type"),
    (MandateId, "", "mandate_id"),
    (MandateDate, "", "mandate_date"),
    (OriginalMandateId, "", "original_mandate_id"),
    (OriginalCreditorId, "", "original_creditor_id"),
    (OriginalCreditorName, "", "original_creditor_name"),
    (OriginalDebtorIban, "", "original_debtor_iban"),
    (Type, "", ""),
];

impl Field {
    pub(super) const COUNT: usize = Type as usize + 1;

    // The next four lists are in the order of a record's bytes, which `packing` reads back.

    /// What tells one block of transfers from another.
    #[rustfmt::skip]
    pub(super) const TRANSFER_KEY: &[Self] = &[
        OwnIban, OwnAccount, Date, Currency, Type, Instant, Priority, CategoryPurpose, ChargeBearer,
        BatchBooking,
    ];
    #[rustfmt::skip]
    pub(super) const DEBIT_KEY: &[Self] = &[
        OwnIban, OwnAccount, Date, Currency, Type, CreditorId, Scheme, SequenceType, CategoryPurpose,
        ChargeBearer, BatchBooking,
    ];
    /// What a block states once, outside its key.
    pub const SHARED: &[Self] =
        &[OwnName, OwnBic, OwnStreet, OwnBuilding, OwnPostcode, OwnTown, OwnCountry, OwnLine1, OwnLine2];
    /// What each payment states. Absent fields at the end cost nothing, so the usual ones come first.
    #[rustfmt::skip]
    pub(super) const BODY: &[Self] = &[
        EndToEndId, OtherName, OtherIban, OtherBic, Remittance, MandateId, MandateDate, InstructionId,
        Reference, OtherAccount, OtherStreet, OtherBuilding, OtherPostcode, OtherTown, OtherCountry,
        OtherLine1, OtherLine2, Purpose, UltimateDebtor, UltimateCreditor, OriginalMandateId,
        OriginalCreditorId, OriginalCreditorName, OriginalDebtorIban,
    ];

    /// The fields that a user can give for debits, or for transfers.
    pub(super) fn all(debit: bool) -> impl Iterator<Item = Self> + Clone {
        NAMES.iter().map(|entry| entry.0).filter(move |field| !field.name(debit).is_empty())
    }

    /// The field of this name, in any letter case and with any separators.
    pub(super) fn named(name: &str, debit: bool) -> Option<Self> {
        let name = super::headers::loose(name);
        Self::all(debit).find(|field| field.name(debit).chars().filter(|&c| c != '_').eq(name.chars()))
    }

    pub fn name(self, debit: bool) -> &'static str {
        let (_, in_transfers, in_debits) = NAMES[self as usize];
        if debit { in_debits } else { in_transfers }
    }

    /// This field in a set of fields.
    pub(super) const fn bit(self) -> u64 {
        1 << self as u8
    }

    pub(super) const fn set(fields: &[Self]) -> u64 {
        match fields {
            [] => 0,
            [first, rest @ ..] => first.bit() | Self::set(rest),
        }
    }

    #[inline(always)]
    pub(super) const fn rule(self) -> Rule {
        match self {
            Amount => Rule::Amount,
            Currency => Rule::Currency,
            Date | MandateDate => Rule::Date,
            EndToEndId | InstructionId | MandateId | OriginalMandateId => Rule::Id(35),
            OwnAccount | OtherAccount => Rule::Id(34),
            OwnName | OtherName | UltimateDebtor | UltimateCreditor | OriginalCreditorName => Rule::Name,
            OwnIban | OtherIban => Rule::Iban,
            OwnBic | OtherBic => Rule::Bic,
            OwnStreet | OtherStreet | OwnLine1 | OwnLine2 | OtherLine1 | OtherLine2 => Rule::Text(70),
            OwnBuilding | OtherBuilding | OwnPostcode | OtherPostcode => Rule::Text(16),
            OwnTown | OtherTown => Rule::Text(35),
            OwnCountry | OtherCountry => Rule::Country,
            Remittance => Rule::Text(140),
            Reference => Rule::Reference,
            Purpose | CategoryPurpose => Rule::Code,
            CreditorId | OriginalCreditorId => Rule::CreditorId,
            BatchBooking => Rule::Choice(&["false", "true"]),
            // A payment that is not instant shares its block with those that say nothing.
            Instant => Rule::Choice(&["true"]),
            Priority => Rule::Choice(&["HIGH", "NORM"]),
            ChargeBearer => Rule::Choice(&["CRED", "DEBT", "SHAR", "SLEV"]),
            Scheme => Rule::Choice(&["B2B", "CORE"]),
            SequenceType => Rule::Choice(&["FNAL", "FRST", "OOFF", "RCUR"]),
            OriginalDebtorIban => Rule::Choice(&["SMNDA"]),
            Type => Rule::Choice(&[]),
        }
    }

    /// The word that a packed choice stands for; empty for none.
    #[inline]
    pub(super) fn word(self, choice: u8) -> &'static str {
        match self.rule() {
            Rule::Choice(words) => words.get(usize::from(choice).wrapping_sub(1)).unwrap_or(&""),
            _ => "",
        }
    }
}

const _: () = {
    let mut index = 0;
    while index < Field::COUNT {
        assert!(NAMES[index].0 as usize == index, "NAMES follows the order of Field");
        index += 1;
    }
};
