# Those tests need a process that was started under an allocator; test_behaviour.py starts them.
collect_ignore = ["behaviour"]
