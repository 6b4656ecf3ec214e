import sys

from gradten._frontends.cli import main

sys.exit(main())
