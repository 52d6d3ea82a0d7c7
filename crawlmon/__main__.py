from crawlmon.cli import main

main()
