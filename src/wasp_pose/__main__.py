from wasp_pose.cli import main

main()
