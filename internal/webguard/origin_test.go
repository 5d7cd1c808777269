package webguard

import (
	"crypto/tls"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func request(host string, origins ...string) *http.Request {
	return &http.Request{Host: host, Header: http.Header{"Origin": origins, "User-Agent": {"Mozilla/5.0"}}}
}

func TestOnlyOwnAndListedOriginsAreAdmitted(t *testing.T) {
	origins, err := ParseOrigins(" HTTPS://App.Example:443/ ", "http://intranet.example:8080", "capacitor://shop")
	require.NoError(t, err)
	all, err := ParseOrigins("*")
	require.NoError(t, err)
	for origin, want := range map[string]bool{
		"https://app.example": true, "http://intranet.example:8080": true, "capacitor://shop": true,
		"http://localhost:3000": true, "http://127.0.0.1": true, "http://[::1]:3000": true, "http://192.0.2.1:3000": true,
		"http://app.example": false, "https://app.example:8443": false, "https://app.example.other.example": false, "http://intranet.example": false,
		"http://192.0.2.2:9001": false, "http://localhost.other.example": false, "http://127.0.0.1.other.example": false,
		"http://localhost@other.example": false, "null": false, "file://": false, "": false, "*": false,
	} {
		assert.Equal(t, want, origins.Admit(request("192.0.2.1:9001", origin)), origin)
		assert.True(t, all.Admit(request("192.0.2.1:9001", origin)), origin)
	}
	assert.True(t, Origins{}.Admit(request("broker.example")), "not a browser")
	assert.False(t, origins.Admit(request("localhost", "http://localhost", "http://other.example")))
}

func TestAHostNameIsTheServersOwnOnlyOverTLS(t *testing.T) {
	r := request("site.example:9001", "http://site.example:9001")
	require.False(t, Origins{}.Admit(r), "it may have been rebound")
	r.TLS = &tls.ConnectionState{}
	require.True(t, Origins{}.Admit(r))
	r.Header.Set("Origin", "https://other.example")
	require.False(t, Origins{}.Admit(r))
}

func TestAProgramMayNameTheServerAsItsOrigin(t *testing.T) {
	for origin, want := range map[string]bool{"https://broker:9001": true, "http://broker:9001": true, "https://other.example": false} {
		r := request("broker:9001", origin)
		r.Header.Del("User-Agent")
		assert.Equal(t, want, Origins{}.Admit(r), origin)
	}
}

func TestWhatNoBrowserWouldSendIsNotAnOrigin(t *testing.T) {
	for _, text := range []string{"", "app.example", "app.example:80", "https://app.example/shop", "https://*.example", "https://bücher.example", "null"} {
		_, err := ParseOrigins(text)
		assert.ErrorContains(t, err, "is not an origin", text)
	}
}

func FuzzAListedOriginIsAdmitted(f *testing.F) {
	for _, seed := range []string{"https://a.example:443/", "HTTP://[::2]:80", "a://b", "http://a@b", "*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if origin, _ := parseOrigin(text); origin != "" {
			require.True(t, Origins{allowed: []string{origin}}.Admit(request("", text)))
		}
	})
}
