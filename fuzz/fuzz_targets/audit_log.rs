#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sliceguard::test_hooks::audit_log(bytes));
