from streamcp.cli.main import main

raise SystemExit(main())
