# Loads the project in the folder that LAKE_PROJECT names.
load_from:
  - python_module:
      module_name: lake_assets.definitions
      location_name: lake
