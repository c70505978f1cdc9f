from rewardkg.cli import main

main()
