from dualiq.cli.main import main

main()
