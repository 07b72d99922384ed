// #include runtime/parts/u64

// An *entry* is a token's key above its inverted id, so entries compare as their tokens rank. The
// shift puts an id's 19 bits (LK_MAX_VOCAB is 2^19) at the top of the low word.
alias Entry = U64;
const ID_SHIFT = 13u;

fn entry_of(key: u32, id: u32) -> Entry {
    return Entry(~(id << ID_SHIFT), key);
}

fn id_of(entry: Entry) -> u32 {
    return ~entry.x >> ID_SHIFT;
}
