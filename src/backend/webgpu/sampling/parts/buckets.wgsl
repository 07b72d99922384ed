// The partition of a sample sort, which lets one workgroup filter a row without reading all of it.
//
// A sorted sample of the row gives THREADS *splitters*. *Bucket* b has the candidates whose entries
// are at least splitter b, and below splitter b - 1. Entries are distinct, so no bucket is
// large, whatever the scores are, ties included. The sample decides only how fast a row is.
//
// weigh.wgsl writes the buckets to `tallies`, and open_buckets.wgsl reads them.
// #include sampling/parts/entry
// #include sampling/parts/rows
// #include sampling/parts/stages
// #include sampling/parts/weight

@id(0) override BUCKETS: bool = false; // `tallies` has room for them

// Each chunk has these *planes* of THREADS words, a word for each bucket. 64 bits take two planes.
const MASS = 0u; // these two are of the chunk's tokens in this bucket and all before it
const TOKENS = 2u;
const MOMENT = 3u; // the four words of moment_of(), for this bucket alone; only for typical-p
const SPLITTER = 7u; // of these two, only the first chunk's are read
const VERDICT = 9u;
const IDS = 10u; // the chunk's candidates, bucket by bucket
// #const LK_ BUCKET_PLANES
const_assert BUCKET_PLANES == IDS + PART;

const FLOOR = Entry(0, ~BANNED); // the last splitter, which is below every candidate

// So many of the best tokens nearly always fit the list, without the help of buckets.
const FEW = THREADS / 2;

fn plane_at(chunk: u32, plane: u32) -> u32 {
    return (summary_at(chunk) * BUCKET_PLANES + plane) * THREADS;
}

// The word in which weigh.wgsl says whether it has partitioned the row. The row is an argument, as
// a browser does not know that `row` is the same in all threads.
fn verdict_at(of_row: u32) -> u32 {
    return (of_row * chunk_count() * BUCKET_PLANES + VERDICT) * THREADS;
}
