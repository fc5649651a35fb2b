"""Spark's casts and functions, with ANSI mode off, as DuckDB macros.

Timestamps have no zone in here: they are all UTC.
"""

_HAS_YEAR = r"^[\x00-\x20]*\d{4}"
_DAY = r"^(\d{4})(?:-(\d\d?)(?:-(\d\d?)"
_DATE = _DAY + r"(?:[ T](?s:.*))?)?)?$"
_TIME = r"(?:[ T](?:([01]?\d|2[0-3])(?::([0-5]?\d)(?::([0-5]?\d)(\.\d*)?"
_ZONE = r" ?(Z|[+-]\d\d?(?::?\d\d)?|[A-Za-z][A-Za-z_/]+)?"
_TIMESTAMP = _DAY + _TIME + _ZONE + ")?)?)?)?)?)?$"
_TIMESTAMP_PARTS = "['y', 'mo', 'd', 'h', 'mi', 's', 'f', 'z']"

# Each is created as `spark_<name>`, and may use those before it.
MACROS = {
    "trimmed(x)": r"""case when ascii(x) > 32 and ascii(right(x, 1)) > 32 then x
        else regexp_replace(x, '^[\x00-\x20]+|[\x00-\x20]+$', '', 'g') end""",
    "text_to_whole(x)": r"""try_cast(case when regexp_full_match(x, '-?\d+') then x
        when regexp_full_match(spark_trimmed(x), '[+-]?(\d+\.?\d*|\.\d+)')
        then regexp_replace(spark_trimmed(x), '^([+-]?)(\d*).*', '\10\2') end as hugeint)""",
    "text_to_number(x)": r"""case when regexp_full_match(x, '-?\d+(\.\d+)?') then x
        when regexp_full_match(spark_trimmed(x), '[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?')
        then spark_trimmed(x) end""",
    "text_to_double(x)": r"""try_cast(coalesce(spark_text_to_number(x),
        spark_text_to_number(regexp_replace(spark_trimmed(x), '[dDfF]$', '')),
        regexp_extract(spark_trimmed(x), '^(?i:nan|[+-]?inf(inity)?)$')) as double)""",
    "text_to_boolean(x)": """case
        when lower(spark_trimmed(x)) in ('true', 't', 'yes', 'y', '1') then true
        when lower(spark_trimmed(x)) in ('false', 'f', 'no', 'n', '0') then false end""",
    "day_of(p)": """try_cast(p.y || '-' || coalesce(nullif(p.mo, ''), '1') || '-'
        || coalesce(nullif(p.d, ''), '1') as date)""",
    "text_to_date(x)": rf"""case when regexp_full_match(x, '\d{{4}}-\d\d-\d\d')
        then try_cast(x as date)
        when regexp_matches(x, '{_HAS_YEAR}')
        then spark_day_of(regexp_extract(spark_trimmed(x), '{_DATE}', ['y', 'mo', 'd'])) end""",
    "clock_of(p)": """try_cast(spark_day_of(p) || ' ' || lpad(p.h, 2, '0') || ':'
        || lpad(p.mi, 2, '0') || ':' || lpad(p.s, 2, '0') || '.' || rpad(p.f[2:], 6, '0')
        as timestamp)""",
    "instant_of(p)": r"""case when p.z in ('', 'Z') then spark_clock_of(p)
        else timezone('UTC', try_cast(spark_clock_of(p)
            || regexp_replace(regexp_replace(p.z, '^([+-])(\d)(:|$)', '\10\2\3'), '^\w', ' \0')
            as timestamptz)) end""",
    "text_to_timestamp(x)": rf"""case
        when regexp_full_match(x, '\d{{4}}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{{1,6}})?)?')
        then try_cast(x as timestamp)
        when regexp_matches(x, '{_HAS_YEAR}')
        then list_transform([regexp_extract(spark_trimmed(x), '{_TIMESTAMP}', {_TIMESTAMP_PARTS})],
            lambda p: spark_instant_of(p))[1] end""",
    "parse_time(x, shape, layout)": """case when regexp_full_match(x, shape)
        then cast(try_strptime(x, layout) as timestamp) end""",
    "scientific(x)": r"""regexp_replace(printf('%.14E', x),
        '(\.\d+?)0*E\+?(-?)0*(\d)', '\1E\2\3')""",
    "double_to_text(x)": """case when isnan(x) then 'NaN'
        when isinf(x) then if(x > 0, 'Infinity', '-Infinity')
        when x = 0 or (abs(x) >= 0.001 and abs(x) < 1e7) then cast(x as varchar)
        else spark_scientific(x) end""",
    "digits(x)": "if(typeof(x) = 'FLOAT', x::double::varchar, x::varchar)",
    "seconds(x)": "cast(floor(epoch(x)) as bigint)",
    "from_seconds(x)": "try(make_timestamp(cast(x * 1000000 as bigint)))",
    "div(a, b)": """case when typeof(a + b) like '%INT%' then try_cast(a // nullif(b, 0) as bigint)
        else try_cast(trunc(a / nullif(b, 0)) as bigint) end""",
    "mod(a, b)": "a % nullif(b, 0)",
    "pmod(a, b)": "if(spark_mod(a, b) < 0, spark_mod(spark_mod(a, b) + b, b), spark_mod(a, b))",
    "ln(x)": "case when x > 0 then ln(x) end",
    "log(base, x)": """case when x > 0 and base > 0 then
        case base when 10 then log10(x) when 2 then log2(x) else ln(x) / ln(base) end end""",
    "log1p(x)": "spark_ln(1 + x)",
    "sqrt(x)": "case when x < 0 then 'NaN'::double else sqrt(x) end",
    # Spark rounds the shortest decimal spelling of a double, so 1.005 goes up.
    "round_double(x, places)": """coalesce(cast(cast(round(try_cast(cast(x as varchar)
        as decimal(38, 18)), places) as varchar) as double), round(x, places))""",
    "bround(x, places := 0)": "round_even(x, places)",
    "nanvl(a, b)": "if(isnan(a), b, a)",
    "isnan(x)": "coalesce(isnan(x), false)",
    "isnull(x)": "x is null",
    "isnotnull(x)": "x is not null",
    "substring(x, start, size := 2147483647)": """substring(x, if(start = 0, 1, start),
        if(size < 0, 0, size))""",
    "left(x, size)": "left(x, if(size < 0, 0, size))",
    "right(x, size)": "right(x, if(size < 0, 0, size))",
    "substring_index(x, mark, n)": """case when n = 0 then '' else array_to_string(if(n > 0,
        string_split(x, mark)[:n], string_split(x, mark)[n:]), mark) end""",
    "btrim(x, marks := ' ')": "trim(x, marks)",
    "on_a_line(x)": """coalesce(try_cast(x as double), epoch(try_cast(x as timestamp)),
        epoch(try_cast(x as interval)))""",
    "sequence_length(first, last, step)": """(spark_on_a_line(last) - spark_on_a_line(first))
        / spark_on_a_line(step)""",
    "size(x)": "coalesce(len(x), -1)",
    "any_true(tests)": """case when list_contains(tests, true) then true
        when list_count(tests) = len(tests) then false end""",
    "all_true(tests)": """case when list_contains(tests, false) then false
        when list_count(tests) = len(tests) then true end""",
    "date_add(day, days)": "day + cast(days as integer)",
    "dayofweek(day)": "dayofweek(day) + 1",
    "weekday(day)": "isodow(day) - 1",
    "make_date(y, m, d)": "try(make_date(y, m, d))",
    "every(x)": "bool_and(x)",
    "mean(x)": "avg(x)",
    "std(x)": "stddev_samp(x)",
    "skewness(x)": "skewness(x) * (count(x) - 2) / sqrt(count(x) * (count(x) - 1))",
}
