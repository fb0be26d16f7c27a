//! The streamed catalog against a plain list that serde reads and writes whole.

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::ledger::ClaimedMessage;
use crate::storage::Stored;
use crate::storage::simulated::{Mishap, Simulated};

/// Texts that look like what the file is searched for.
const MESSAGE_IDS: [&str; 7] =
    ["M", "Mä", r#"},{"job":"J1"#, r#""days":[1,2]"#, r#""usage":{"#, "\\", r#"{"claimed_at":0,"id":"M"#];

#[derive(serde::Serialize, serde::Deserialize)]
struct Whole {
    claims: Vec<Claim>,
}

impl Stored for Whole {
    const NAME: &'static str = "paysort-ledger";
    const VERSION: u32 = 1;
}

fn new_ledger() -> Ledger {
    let ledger = Ledger::new(&Simulated::new(1, &["/simulated"]).disk(), "/simulated/ledger".into());
    ledger.create().unwrap();
    ledger
}

fn any_job(rng: &mut Rng) -> String {
    format!("J{}", rng.u8(..14))
}

/// One in five has expired.
fn any_claim(rng: &mut Rng) -> Claim {
    let (job, day) = (any_job(rng), rng.u16(..20));
    let name = format!("{job}.{}", rng.u8(..2));
    let index = json!({"name": name, "slabs": [1], "days": [day, day + rng.u16(..3)], "accounts": []});
    let message = ClaimedMessage { id: rng.choice(MESSAGE_IDS).unwrap().into(), payments: 1 };
    let mut claim = Claim::new(job, vec![message], vec![serde_json::from_value(index).unwrap()]);
    let parts = [crate::storage::Extent::default(); 3];
    let usage = json!({"name": format!("{name}.usage"), "parts": parts, "days": [day, day]});
    claim.usage = rng.bool().then(|| serde_json::from_value(usage).unwrap());
    claim.clashes.extend(rng.bool().then(|| (any_job(rng), 1)));
    claim.claimed_at -= rng.choice([0, 0, 1, 399, 402]).unwrap() * 86_400;
    claim
}

fn list(claims: impl Iterator<Item = Result<Claim>>) -> Vec<Claim> {
    claims.map(Result::unwrap).collect()
}

/// Makes one change to both.
fn change(rng: &mut Rng, ledger: &Ledger, catalog: &mut Catalog, plain: &mut Vec<Claim>) -> Result<()> {
    let (job, claim) = (any_job(rng), any_claim(rng));
    let place = plain.iter().position(|claim| claim.job == job);
    assert_eq!(catalog.claim(&job)?.as_ref(), place.map(|place| &plain[place]));
    let end_clashes = |plain: &mut Vec<Claim>| {
        plain.iter_mut().for_each(|claim| claim.clashes.retain(|other, _| claim.job != job && *other != job));
    };
    match (rng.u8(..8), place) {
        (0, _) => {
            plain.retain(|claim| claim.job != job);
            end_clashes(plain);
            catalog.withdraw(&job)
        }
        (1, Some(place)) if !plain[place].accepted => {
            plain[place].released = true;
            end_clashes(plain);
            catalog.release(&job)
        }
        (2, Some(place)) => {
            (plain[place].accepted, plain[place].clashes) = (true, BTreeMap::new());
            catalog.uphold(&job, true)
        }
        _ => {
            claim.files().try_for_each(|name| ledger.disk.replace(&ledger.dir.join(name), b""))?;
            let earlier = plain.extract_if(.., |earlier| earlier.job == claim.job).next();
            let same = earlier.filter(|earlier| earlier.messages == claim.messages);
            plain.push(Claim { clashes: same.unwrap_or(claim.clone()).clashes, ..claim.clone() });
            catalog.enter(claim)
        }
    }
}

/// No search for bytes misses a claim.
fn check_searches(rng: &mut Rng, catalog: &Catalog, plain: &[Claim]) {
    let (id, day) = (rng.choice(MESSAGE_IDS).unwrap(), rng.u16(..25));
    let with_id = list(catalog.select(|text| text.may_have_message(|its| its == id.as_bytes())));
    let on_day = list(catalog.select(|text| text.may_have_days(&(day.into()..=day.into()))));
    let with_usage = list(catalog.select(|text| text.has_usage()));
    for claim in plain {
        assert!(claim.messages[0].id != id || with_id.contains(claim));
        let days = crate::ledger::Index::days_near(&claim.indexes, 0);
        assert_eq!(days.contains(&day.into()), on_day.contains(claim));
        assert_eq!(claim.usage.is_some(), with_usage.contains(claim));
    }
}

#[test]
fn it_is_the_plain_list_byte_for_byte() {
    for seed in 0..12 {
        let (rng, ledger, mut plain) = (&mut Rng::with_seed(seed), new_ledger(), Vec::<Claim>::new());
        for _ in 0..25 {
            let (before, was) = (ledger.catalog().unwrap(), plain.clone());
            let updated = ledger.update(|catalog| {
                plain.retain(|claim| !claim.has_expired(catalog.now.unwrap()));
                (0..rng.u8(..4)).try_for_each(|_| change(rng, &ledger, catalog, &mut plain))?;
                assert_eq!(list(catalog.all()), plain);
                Ok(())
            });
            updated.unwrap();

            let (disk, whole) = (&ledger.disk, Path::new("/simulated/whole"));
            Whole { claims: plain.clone() }.save(disk, whole).unwrap();
            assert_eq!(disk.read(&ledger.catalog_path()).unwrap(), disk.read(whole).unwrap());
            for name in was.iter().chain(&plain).flat_map(Claim::files) {
                let is_named = plain.iter().flat_map(Claim::files).any(|named| named == name);
                assert_eq!(disk.exists(&ledger.dir.join(name)).unwrap(), is_named, "{name}");
            }
            assert_eq!(list(before.all()), was, "an open catalog stays as it was");

            let after = ledger.catalog().unwrap();
            check_searches(rng, &after, &plain);
            let (seen, live) = (before.live_claims([Some("J1"), None]), after.live_claims([None; 2]));
            let (unseen, all) = (list(live.since(&seen).all()), list(live.all()));
            let is_seen = |claim: &Claim| claim.job != "J1" && was.contains(claim);
            assert!(all.iter().all(|claim| is_seen(claim) || unseen.contains(claim)));
            assert_eq!(list(live.since(&live).all()), []);
            assert_eq!(all, Vec::from_iter(plain.iter().filter(|claim| !claim.released).cloned()));
            assert_eq!(live.digest().unwrap(), xxh3_64(json!(all).to_string().as_bytes()));
        }
    }
}

#[test]
fn only_what_came_or_changed_is_unseen() {
    let (ledger, claim) = (new_ledger(), |job: &str| Claim::new(job.into(), Vec::new(), Vec::new()));
    ledger.update(|it| ["A", "B", "C", "D"].into_iter().try_for_each(|job| it.enter(claim(job)))).unwrap();
    let before = ledger.catalog().unwrap();
    ledger.update(|it| it.withdraw("A").and(it.uphold("C", true)).and(it.enter(claim("E")))).unwrap();
    let (seen, after) = (before.live_claims([None; 2]), ledger.catalog().unwrap());
    let unseen = after.live_claims([None; 2]).since(&seen).all().map(|claim| claim.unwrap().job);
    assert_eq!(Vec::from_iter(unseen), ["C", "E"]);
}

#[test]
fn damage_is_found_and_never_copied() {
    let (rng, ledger) = (&mut Rng::with_seed(1), new_ledger());
    let (disk, path) = (&ledger.disk, &ledger.catalog_path());
    ledger.update(|catalog| (0..4).try_for_each(|_| catalog.enter(any_claim(rng)))).unwrap();
    let good = disk.read(path).unwrap().unwrap();
    for place in 0..good.len() {
        let mut flipped = good.clone();
        flipped[place] ^= 1 << rng.u8(..8);
        for bad in [&flipped, &good[..place]] {
            disk.replace(path, bad).unwrap();
            assert!(ledger.catalog().is_err_and(|error| error.message().contains("checksum")), "at {place}");
        }
    }

    disk.replace(path, &good).unwrap();
    let late = ledger.update(|_| disk.open(path, crate::storage::Access::Patch)?.write_at(b"?", 45));
    assert!(late.unwrap_err().message().contains("checksum") && ledger.catalog().is_err());
}

#[test]
fn another_version_or_spelling_is_refused() {
    let ledger = new_ledger();
    for (record, why) in [
        ("paysort-ledger/2 []", "has the format paysort-ledger/2, and this release reads paysort-ledger/1"),
        (r#"paysort-ledger/1 {"claims":[{"claimed_at":0,"job":"J"}]}"#, "not as paysort writes it"),
        ("paysort-ledger/1", "not as paysort writes it"),
    ] {
        let line = format!("{:08x} {record}\n", crc32fast::hash(record.as_bytes()));
        ledger.disk.replace(&ledger.catalog_path(), line.as_bytes()).unwrap();
        assert!(ledger.catalog().is_err_and(|error| error.message().contains(why)), "{record}");
    }
}

/// The update copies two claims, changes one, adds one and drops one that has expired.
#[test]
fn a_mishap_leaves_the_old_claims_or_the_new_with_all_their_files() {
    let machine = Simulated::new(1, &["/simulated"]);
    let on = |disk: &Disk| Ledger::new(disk, "/simulated/ledger".into());
    let claim = |job: &str| Claim::new(job.into(), Vec::new(), vec![crate::ledger::Index::new(job.into())]);
    let (ledger, last) = (on(&machine.disk()), claim("E"));
    ledger.create().unwrap();
    for job in ["A", "B", "C", "D", "E"] {
        ledger.disk.replace(&ledger.dir.join(job), b"").unwrap();
    }
    let old = vec![claim("A"), Claim { claimed_at: 0, ..claim("B") }, claim("C"), claim("D")];
    ledger.update(|catalog| old.iter().try_for_each(|claim| catalog.enter(claim.clone()))).unwrap();
    let new = vec![old[0].clone(), Claim { released: true, ..old[2].clone() }, old[3].clone(), last.clone()];

    let update = |disk: &Disk| {
        on(disk).update(|catalog| catalog.release("C").and_then(|()| catalog.enter(last.clone())))
    };
    machine.each_mishap(&Mishap::ALL, update, |after, result| {
        for _ in 0..2 {
            let ledger = on(&after.disk());
            let claims = list(ledger.catalog().unwrap().all());
            assert!(claims == new || (claims == old && result.is_err()), "{claims:?}");
            let mut files = claims.iter().flat_map(Claim::files);
            assert!(files.all(|name| ledger.disk.exists(&ledger.dir.join(name)).unwrap()));
            after.cut_power();
        }
    });
}
