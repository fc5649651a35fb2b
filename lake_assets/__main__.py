from lake_assets.cli import main

main(prog_name="lake")
