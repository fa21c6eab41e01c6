from splitsense.cli.commands import main

main()
