//! What the codes of a status report mean. The wording is ours.

use super::Status;

/// The status that a code gives to the payments under it. `PART`, the results of a name check and
/// unknown codes give none.
pub(super) fn status_of(code: &str) -> Status {
    match code.to_ascii_uppercase().as_str() {
        "RCVD" | "ACTC" | "PDNG" | "PATC" => Status::Pending,
        "ACCP" | "ACFC" | "ACSP" | "ACWC" => Status::Accepted,
        "ACSC" | "ACCC" => Status::Settled,
        "RJCT" | "CANC" => Status::Rejected,
        _ => Status::Unknown,
    }
}

/// What a person should know of a code that gives no status.
pub(super) fn warning_for(code: &str) -> Option<String> {
    let finding = match code.to_ascii_uppercase().as_str() {
        "" | "PART" => return None,
        "RCVC" => "the payee's name matches",
        "RVMC" => "the payee's name is only close to the account holder's",
        "RVNM" => "the payee's name is not the account holder's",
        "RVCM" => "some payees' names do not match",
        "RVNA" | "RVNC" => "the payee's name could not be checked",
        _ if status_of(code) == Status::Unknown => "paysort does not know this status",
        _ => return None,
    };
    Some(format!("{code:.8}, which neither accepts nor rejects: {finding}"))
}

/// Whether a rejection for this reason suggests that an earlier copy went through.
pub(super) fn is_duplicate(reason: &str) -> bool {
    ["AM05", "DU01", "DU02", "DU03", "DU04", "DU05", "DUPL"]
        .iter()
        .any(|code| code.eq_ignore_ascii_case(reason))
}

/// `None` for a rare code, and for `NARR`, which leaves it to the bank's own words.
pub(crate) fn reason_in_words(code: &str) -> Option<&'static str> {
    Some(match code {
        "AB05" | "AB06" => "the other bank did not answer in time",
        "AB07" | "AB08" | "AB09" | "AB10" => "a bank on the way was offline or failed",
        "AC01" => "the account number is wrong",
        "AC02" => "the debtor's account number is wrong",
        "AC03" => "the creditor's account number is wrong",
        "AC04" => "the account is closed",
        "AC05" => "the debtor's account is closed",
        "AC06" => "the account is blocked",
        "AC07" => "the creditor's account is closed",
        "AC13" => "the debtor's kind of account does not allow this",
        "AG01" => "the account does not allow this kind of payment",
        "AG02" => "the bank does not take this kind of order",
        "AG03" => "the account does not support this kind of payment",
        "AM01" => "the amount is zero",
        "AM02" => "the amount is more than is allowed",
        "AM03" | "CURR" => "the currency is not allowed",
        "AM04" => "there are not enough funds",
        "AM05" | "DUPL" => "the bank has had this payment before",
        "AM09" | "AM12" => "the amount is wrong",
        "AM10" | "AM16" | "AM17" => "a control sum is wrong",
        "AM14" => "the amount is over the limit agreed with the bank",
        "AM18" => "a count of payments is wrong",
        "BE01" => "the name does not go with the account",
        "BE04" => "the creditor's address is missing or wrong",
        "BE05" => "the bank does not know the initiating party or the creditor id",
        "BE07" => "the debtor's address is missing or wrong",
        "CH03" => "the date is too far ahead",
        "CH04" => "the date is too far in the past",
        "CH16" => "a field has the wrong form",
        "CH17" => "a field is not allowed",
        "CH21" => "a required field is missing",
        "CNOR" => "the creditor's bank cannot be reached in this scheme",
        "CUST" | "DS02" => "the customer cancelled it",
        "DNOR" => "the debtor's bank cannot be reached in this scheme",
        "DT01" => "the date is wrong",
        "DT06" => "the bank has moved the date",
        "DU01" => "the bank has had this message id before",
        "DU02" => "the bank has had this block id before",
        "DU03" => "the bank has had this transaction before",
        "DU04" => "the bank has had this end-to-end id before",
        "DU05" => "the bank has had this instruction id before",
        "ED05" => "settlement failed",
        "FF01" => "the bank does not take the file's format",
        "FF05" => "the scheme is wrong",
        "FRAD" | "FR01" => "fraud is suspected",
        "MD01" => "there is no valid mandate",
        "MD02" => "the mandate's data is missing or wrong",
        "MD06" => "the debtor has asked for a refund",
        "MD07" => "the account holder has died",
        "MS02" => "the account holder refused it",
        "MS03" => "the bank gives no reason",
        "RC01" => "the BIC is wrong",
        "RR01" => "regulation demands the debtor's account or id",
        "RR02" => "regulation demands the debtor's name or address",
        "RR03" => "regulation demands the creditor's name or address",
        "RR04" => "regulation forbids it",
        "SL01" => "the debtor has had the bank block such debits",
        "TM01" => "it came after the bank's cut-off time",
        _ => return None,
    })
}
