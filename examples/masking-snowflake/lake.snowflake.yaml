warehouse:
  type: snowflake
  account: ${SNOWFLAKE_ACCOUNT}
  user: ${SNOWFLAKE_USER}
  private_key_path: ${SNOWFLAKE_KEY_PATH}
  database: LAKE
  schema: RAW
