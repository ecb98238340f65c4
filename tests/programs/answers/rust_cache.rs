// what: a Rust cache that only grows. Its names are in the v0 mangling, and the standard library is not the
//       user's code.
// build: rustc -O -g -C symbol-mangling-version=v0 {src} -o {out}
// expect: growth * 55..85
// says: Cache>?::put
// never-says: \b_R[A-Z]\w{12}
use std::collections::HashMap;

struct Cache(HashMap<u64, Vec<u8>>);

impl Cache {
    #[inline(never)]
    fn put(&mut self, key: u64) {
        self.0.insert(key, vec![1u8; 4096]);
    }
}

fn main() {
    let mut cache = Cache(HashMap::new());
    for key in 0..20_000 {
        cache.put(key);
        if key % 10 == 0 {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    std::hint::black_box(&cache);
}
