import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from health.text.redaction import redacted

SECRET = "Zx81kQ9vLp"
# Each `§` is a secret.
MASKED = [
    "dial postgres://app:§@db:5432/shop: refused",
    "redis://:§@cache",
    "amqp://app:§@mq: no route",
    "smtp://ada@example.com:§@mail:587",
    "mongodb+srv://app:§@a.example,b.example/shop?w=1 and redis://:§@cache",
    r'{"url":"postgres:\/\/app:§@db\/shop"}',
    "fatal: unable to access 'https://§@github.com/acme/shop.git/'",
    "nats://§@nats:4222",
    "open app:§@tcp(db:3306)/shop",
    "connect app:§@db:5432 failed",
    "curl -u app:§ http://db/health",
    "Authorization: Bearer §",
    "Authorization: Basic §",
    "map[Authorization:[Bearer §] Accept:[*/*]]",
    "X-Api-Key: §",
    "svc-orders:§@tcp(db:3306)/shop",
    "{DSN:admin@srv:§@tcp(db:3306)/shop}",
    "postgres://app:§@:5432/shop",
    "postgres://app:§@${HOST}/shop",
    "next=postgres%3A%2F%2Fapp%3A§%40db",
    "DBPASS=§ DB_PASSWORD_PROD=§ GITHUB_PAT=§ stripe_key=§",
    "Driver={SQL};Pwd={§};",
    "Command '['mysqldump', '--password', '§']' returned 2",
    "[('password', '§')], auth=('admin', '§')",
    "+ mysql -uroot -p§ -h db",
    "+ redis-cli -h cache -a § ping",
    "+ docker login -u ci -p § registry.example",
    "+ aws configure set aws_secret_access_key §",
    "server --requirepass § -password §",
    r"_header: 'GET / HTTP/1.1\r\nAuthorization: Basic §\r\nHost: api'",
    "Authorization: ApiKey §",
    'Config { password: Some("§") }',
    'refused with password "§"',
    "Array ( [password] => § )",
    'Property: spring.datasource.password\n    Value: "§"',
    "host=db password=§ sslmode=off",
    "Server=db;User Id=app;Password=§;Encrypt=true",
    "AWS_SECRET_ACCESS_KEY=§",
    "SIGNING_KEY=§ is too short",
    "STRIPE_KEY=§",
    "SECRET_KEY_BASE=§",
    "PGPASSWORD=§ psql",
    "DB_PASS=§",
    "spring.datasource.password = §",
    "GET /hook?token=§&retry=1",
    "GET /maps?key=§&zoom=1",
    "GET /next?to=%2Fa%3Ftoken%3D§%26b",
    'Get "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=§": EOF',
    "https://a.blob.core.windows.net/c?sv=2024&sig=§",
    "config {User:app Passwd:§ Net:tcp Addr:db:3306}",
    "config {User:app Token:§}",
    'config &db.Config{User:"app", Password:"§"}',
    "map[password:§ user:app]",
    '{"user": "app", "apiKey": "§"}',
    r'{"msg":"sent {\"token\":\"§\",\"user\":\"app\"}"}',
    r"{\\\"client_secret\\\": \\\"§\\\"}",
    "{'password': b'§', 'host': 'db'}",
    "{ user: 'app', password: '§' }",
    '{"password"=>"§"}',
    'cut short: {"password": "§',
    '[{"name":"DB_PASSWORD","value":"§"}]',
    "EnvVar{Name:API_TOKEN,Value:§,ValueFrom:nil,}",
    "<password>§</password>",
    "db:\n  password: §\n  port: 1",
    "user: app password: § host: db",
    "invalid token: § was refused",
    "run --password § --fast",
    "run --api-key=§ --fast",
    "ALTER USER app PASSWORD '§'",
    'Post "https://hooks.slack.com/services/§": EOF',
]
KEPT = [
    'password authentication failed for user "app"',
    "Access denied for user 'app'@'10.0.0.1' (using password: YES)",
    'secret "card-keys" not found',
    "couldn't find key password in Secret shop/db",
    'failed to sync secret="shop/db-2"',
    "arn:aws:secretsmanager:eu-west-1:1:secret:prod/db is not allowed",
    "KeyError: 'DB_PASSWORD'",
    "DB_PASSWORD_FILE=/run/secrets/db PWD=/app automountServiceAccountToken=false",
    "API_KEY: required",
    "invalid token: it has expired",
    "invalid bearer token",
    "failed to fetch anonymous token: EOF",
    "failed to fetch oauth token: 401 Unauthorized",
    "failed to fetch oauth token: unexpected status: 503",
    'failed to fetch anonymous token: Get "https://auth.example/token?scope=repository%3Aa%3Apull": EOF',
    'Bearer realm="https://auth.example/token"',
    "Get https://registry.example:5000/v2/app@sha256:abc: EOF",
    "pulling app:1.2@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    'Back-off pulling image "ghcr.io/acme/auth:stable", "get-token:stable" and auth:1.4.2',
    "dial tcp auth:8080: connection refused",
    "GET https://registry.example:4873/@acme/shop",
    "postgres://db:5432/shop?user=app@server",
    "postgres://app@db/shop and ssh://git@example.com/shop",
    "had untolerated taint {dedicated-key: gpu}, topologyKey=zone, key=value",
    "pod sk-learn-worker-for-the-nightly-batch-7d9f8c6b5-x2x9z is pending",
    'exec: "/app/auth": permission denied',
    'exec: "/app/auth": stat /app/auth: no such file or directory',
    'exec: "refresh-token": executable file not found in $PATH',
    'starting\npsycopg.errors.InvalidPassword: password authentication failed for user "app"',
    "starting\nauth: dial tcp 10.0.0.1:80: connection refused",
    'starting\ntoken: Post "https://id.example/token": no such host',
    "starting\ntls.key: Permission denied",
    "dial tcp reset-password:8080, image reset-password:1.2.3",
    "require-token: 'validation error: a token is required. rule failed at path /spec/'",
    "had untolerated taint {team/auth: payments}.",
    "Deployment shop/auth: revision",
    "--password is required",
    "missing ['user', 'password', 'host'], bypass=cache",
    "may require authorization: server message: insufficient_scope",
    "panic: column tax_id does not exist",
]


@pytest.mark.parametrize("text", MASKED)
def test_a_credential_is_masked_and_all_around_it_is_kept(text):
    expected = text.replace("§", "***")

    assert redacted(text.replace("§", SECRET)) == expected
    assert redacted(expected) == expected


@pytest.mark.parametrize("text", KEPT)
def test_what_a_diagnosis_needs_is_kept(text):
    assert redacted(text) == text


@pytest.mark.parametrize("password", ["ab/cd+ef==", "p@ss/word", "1234/abcd", "a#b?c:d", "a&b;c,d", "it's", "secret"])
@pytest.mark.parametrize("text", ["postgres://app:§@db:5432/shop", "https://app:§@db/", '{"password": "§", "db": 1}'])
def test_a_password_is_masked_whatever_it_holds(text, password):
    assert redacted(text.replace("§", password)) == text.replace("§", "***")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("using token: onlyletters", "using token: ***"),
        ("Server=db;Password=two words;Encrypt=true", "Server=db;Password=***;Encrypt=true"),
        ("+ export 'DB_PASSWORD=two words'", "+ export 'DB_PASSWORD=***'"),
        ("Cookie: theme=dark; session=abc\nHost: a", "Cookie: ***\nHost: a"),
        ("password: \x1b[32m'abc'\x1b[39m", "password: '***'"),
    ],
)
def test_a_secret_of_plain_words_is_masked_whole(text, expected):
    assert redacted(text) == expected


def test_a_url_parser_that_quotes_half_a_password_gives_none_away():
    said = redacted('parse "postgres://app:front/back@db/shop": invalid port ":front" after host')

    assert said == 'parse "postgres://app:***@db/shop": invalid port ":***" after host'


@pytest.mark.parametrize(
    "token",
    [
        "ghp_" + "aB3" * 12,
        "glpat-" + "aB3d" * 5,
        "xoxb-" + "1234-5678-aB3daB3d",
        "sk_live_" + "aB3" * 8,
        "AKIA" + "AB34" * 4,
        "AIza" + "aB3dE" * 7,
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJodW50ZXIyIn0.c2ln",
    ],
    ids=lambda token: token[:4],
)
def test_a_token_that_says_who_issued_it_needs_no_name(token):
    assert redacted(f"got {token} back") == "got *** back"


def test_a_private_key_is_masked_over_all_its_lines():
    lines = ["-----BEGIN RSA PRIVATE KEY-----", "DEK-Info: AES-128-CBC,00", SECRET, "-----END RSA PRIVATE KEY-----"]

    assert redacted("\n".join(lines)) == f"{lines[0]}***{lines[-1]}"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text('ab1 "\\/@:,{}', max_size=12), st.integers(0, 2))
def test_a_secret_in_json_is_masked_however_often_it_was_escaped(filling, depth):
    text = json.dumps({"password": f"first{filling}last", "host": "db"})
    for _ in range(depth):
        text = json.dumps({"msg": text})

    masked = redacted(text)

    assert "first" not in masked
    assert "last" not in masked
    assert "db" in masked
