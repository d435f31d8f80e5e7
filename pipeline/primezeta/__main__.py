from primezeta.cli.app import main

main()
