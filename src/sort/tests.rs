//! The sorter, with tiny buffers, against a sort of one `Vec`.

use std::collections::BTreeMap;

use super::*;
use crate::error::{Cause, Result};
use crate::storage::Disk;

type Flat = (Vec<u8>, u32, u64, Vec<u8>);
type Groups = BTreeMap<Vec<u8>, Totals>;

const TINY: Sizes = Sizes {
    label: 'p',
    wave_bytes: 6000,
    in_memory_bytes: 0,
    partitions: 3,
    frame_bytes: 200,
    segment_bytes: 500,
    merge_bytes: 2000,
};

fn random_records(rng: &mut fastrand::Rng) -> Vec<Flat> {
    let (keys, prefix) = (*rng.choice(&[1, 3, 40, 100_000]).unwrap(), "k".repeat(rng.usize(..30)));
    let record = |line| {
        let head = format!("{prefix}{}\0", rng.u32(..keys)).into_bytes();
        let longest = if rng.u8(..50) == 0 { 900 } else { 30 };
        let body = (0..rng.usize(..longest)).map(|_| rng.u8(..4)).collect();
        (head, line, rng.u64(..) >> rng.u32(..64), body)
    };
    (0..700).map(record).collect()
}

fn spill_all(input: &[Flat], spill: &Spill, rng: &mut fastrand::Rng) -> Result<Vec<Run>> {
    let (mut wave, mut runs) = (Wave::new(&TINY, 2, 0)?, Vec::new());
    for (head, line, amount, body) in input {
        let mut lane = wave.lanes().nth(rng.usize(..2)).unwrap();
        lane.push(head, head.len(), Record { line: *line, amount: *amount, body })?;
        if lane.is_full() {
            runs.extend(wave.flush(Some(spill))?);
        }
    }
    runs.extend(wave.flush(None)?);
    Ok(runs)
}

fn read_all(spill: &Spill, runs: &[Run], from: &Position) -> Result<(Vec<Flat>, Groups)> {
    let (mut flat, mut totals) = (Vec::new(), BTreeMap::new());
    Merge::new(spill, runs, from)?.for_each(|piece| {
        totals.entry(piece.head.to_vec()).or_insert(piece.group);
        flat.extend(records(piece.records).map(|r| (piece.head.to_vec(), r.line, r.amount, r.body.to_vec())));
        Ok(())
    })?;
    Ok((flat, totals))
}

#[test]
fn equals_a_plain_sort_from_any_position() {
    for seed in 0..40 {
        let (rng, dir) = (&mut fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let spill = Spill::new(&Disk::system(), dir.path().into(), None);
        if rng.bool() {
            spill.start_compressing();
        }
        let mut expected = random_records(rng);
        let mut runs = spill_all(&expected, &spill, rng).unwrap();
        while seed % 2 == 0 && compact(&mut runs, TINY.merge_bytes, &spill, &TINY).unwrap() {}
        expected.sort();
        let mut totals = BTreeMap::<_, Totals>::new();
        expected.iter().for_each(|r| *totals.entry(r.0.clone()).or_default() += Totals::one(r.2));
        assert!(
            read_all(&spill, &runs, &Position::default()).unwrap() == (expected.clone(), totals),
            "{seed}"
        );

        // Stop anywhere, drop the files that lie behind, and go on.
        let stop = rng.usize(..expected.len());
        let mut merge = Merge::new(&spill, &runs, &Position::default()).unwrap();
        (0..stop).for_each(|_| merge.advance(1).unwrap());
        let (rest, position) = (merge.rest(), merge.position().unwrap());
        spill.keep_only(&[TINY.label], &rest).unwrap();
        assert!(read_all(&spill, &rest, &position).unwrap().0 == expected[stop..], "{seed}");
    }
}

#[test]
fn any_change_to_a_file_is_damage() {
    let (rng, dir) = (&mut fastrand::Rng::with_seed(7), tempfile::tempdir().unwrap());
    let spill = Spill::new(&Disk::system(), dir.path().into(), None);
    let runs = spill_all(&random_records(rng), &spill, rng).unwrap();
    let paths: Vec<_> = runs.iter().flat_map(Run::files).map(|(name, _)| dir.path().join(name)).collect();
    for round in 0..200 {
        let index = rng.usize(..paths.len());
        let good = std::fs::read(&paths[index]).unwrap();
        let (mut bad, place) = (good.clone(), rng.usize(..good.len()));
        match round % 4 {
            0 => bad[place] ^= 1 << rng.u8(..8),
            1 => bad.truncate(place),
            2 => bad.fill(0),
            _ => bad = std::fs::read(&paths[(index + 1) % paths.len()]).unwrap(),
        }
        std::fs::write(&paths[index], bad).unwrap();
        assert_eq!(read_all(&spill, &runs, &Position::default()).unwrap_err().cause(), Cause::Damage);
        std::fs::write(&paths[index], good).unwrap();
    }
}

#[test]
fn a_survey_cuts_near_the_wanted_share() {
    let (mut survey, mut lane) = (Survey::default(), Survey::default());
    (0..200_000u32).for_each(|line| lane.note(&(line * 7919 % 200_000).to_be_bytes(), line, 100));
    survey.absorb(lane);
    let cut = survey.cut(&Position::default(), 5_000_000).unwrap();
    assert!((45_000..55_000).contains(&u32::from_be_bytes(cut.head[..].try_into().unwrap())));
    assert_eq!(survey.cut(&Position::default(), 30_000_000), None);
}
