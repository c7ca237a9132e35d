from biaslens.app.cli import main

raise SystemExit(main())
