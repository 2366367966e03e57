import sys

from dxkit.cli import main

sys.exit(main())
