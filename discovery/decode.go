package discovery

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"strconv"
	"strings"
	"time"
)

// statusKey is where Spring Cloud's metadata says whether an instance is in service.
const statusKey = "instance_status"

// looseRecord reads a record as Curator's JSON library does, which takes "80"
// or 80.0 for a number, and "false", 0 or null for false.
type looseRecord struct {
	Name, ID, Address, Port, SSLPort, RegistrationTimeUTC, Enabled, Weight scalar
	Payload, URISpec, Metadata                                             json.RawMessage
	ZKRecipesCopy                                                          scalar
}

// scalar is any JSON value, kept for later.
type scalar []byte

func (s *scalar) UnmarshalJSON(data []byte) error {
	*s = bytes.Clone(data)
	return nil
}

// text returns a string, a number or a boolean as text, and else nothing.
func (s scalar) text() string {
	var text string
	if len(s) == 0 || s[0] == '{' || s[0] == '[' || json.Unmarshal(s, &text) == nil {
		return text
	}
	return string(s)
}

// number returns 0 for what is no number.
func (s scalar) number() int64 {
	number, err := strconv.ParseFloat(strings.TrimSpace(s.text()), 64)
	if err != nil || math.IsNaN(number) {
		return 0
	}
	return int64(max(min(number, 1<<53), -1<<53))
}

// port returns 0 for what is no port, such as the -1 of Druid.
func (s scalar) port() int {
	if number := s.number(); number > 0 && number <= math.MaxUint16 {
		return int(number)
	}
	return 0
}

func readRecord(data []byte) (r looseRecord, err error) {
	err = json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))).Decode(&r)
	if err != nil {
		return r, fmt.Errorf("the record is no JSON object: %w", err)
	}
	return r, nil
}

// disabled is true for any doubtful value, since whoever wrote it did not mean the default.
func (r looseRecord) disabled() bool {
	return r.Enabled != nil && !strings.EqualFold(strings.TrimSpace(r.Enabled.text()), "true") && r.Enabled.number() == 0
}

func (r looseRecord) springMetadata() map[string]string {
	var payload struct{ Metadata json.RawMessage }
	_ = json.Unmarshal(r.Payload, &payload) // any other payload has none
	return metadataOf(payload.Metadata)
}

// downStatus returns Spring's status, unless that says that the instance is up.
func downStatus(springMetadata map[string]string) string {
	status := strings.TrimSpace(springMetadata[statusKey])
	if strings.EqualFold(status, "UP") {
		return ""
	}
	return status
}

func metadataOf(object json.RawMessage) map[string]string {
	var values map[string]scalar
	if json.Unmarshal(object, &values) != nil || len(values) == 0 {
		return nil
	}
	metadata := make(map[string]string, len(values))
	for key, value := range values {
		metadata[key] = value.text()
	}
	return metadata
}

// decode falls back on the node's place for a name or id that the record lacks.
func decode(service, id string, data []byte) (Instance, error) {
	r, err := readRecord(data)
	if err != nil {
		return Instance{}, err
	}
	if r.ZKRecipesCopy.text() == "true" {
		return Instance{}, errNoRecord
	}
	spring := r.springMetadata()
	i := Instance{
		Name: cmp.Or(r.Name.text(), service), ID: cmp.Or(r.ID.text(), id), Address: bareHost(r.Address.text()),
		Port: r.Port.port(), SSLPort: r.SSLPort.port(), Weight: int(min(max(r.Weight.number(), 0), MaxWeight)),
		Disabled: r.disabled() || downStatus(spring) != "", Metadata: metadataOf(r.Metadata),
		Payload: unlessNull(r.Payload), URISpec: unlessNull(r.URISpec), Registered: time.UnixMilli(r.RegistrationTimeUTC.number()),
	}
	if spring != nil {
		maps.Copy(spring, i.Metadata)
		i.Metadata = spring
	}
	if host, port, err := net.SplitHostPort(i.Address); err == nil && scalar(port).port() != 0 {
		i.Address = host
		if i.Port == 0 && i.SSLPort == 0 {
			i.Port = scalar(port).port()
		}
	}
	if i.Address == "" {
		return Instance{}, errors.New("the record has no address") // dialing that would reach this host
	}
	return i, nil
}
