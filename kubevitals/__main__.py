from kubevitals.cli import main

main()
