from learnlab.cli.main import main

main()
