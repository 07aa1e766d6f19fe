from facewire_common.cli.main import main

main()
