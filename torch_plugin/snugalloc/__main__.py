from snugalloc.cli import main

raise SystemExit(main())
