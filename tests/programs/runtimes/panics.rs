// Threads, growing vectors and a panic that unwinds through an allocation's caller.
#[no_mangle]
#[inline(never)]
fn site_block(bytes: usize) -> Vec<u8> {
    vec![1; bytes]
}

fn main() {
    let workers: Vec<_> = (0..8)
        .map(|_| std::thread::spawn(|| (0..5000).map(|_| site_block(100)).collect::<Vec<_>>().concat().len()))
        .collect();
    println!("{}", workers.into_iter().map(|worker| worker.join().unwrap()).sum::<usize>());
    std::panic::set_hook(Box::new(|_| println!("panicked")));
    println!("{}", std::panic::catch_unwind(|| panic!("{}", 1)).is_err());
}
