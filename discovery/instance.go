package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxWeight is the largest weight of an instance.
const MaxWeight = 1_000_000

// Instance is one provider of a service.
type Instance struct {
	// Name is the service's name.
	Name string
	// ID tells the instance from the service's others. Register makes one up if it is empty.
	ID string
	// Address is a host name or an IP address, without a port.
	Address string
	// Port and SSLPort are 0 if the instance has none.
	Port, SSLPort int
	// Weight is the instance's share for [WeightedRandom]. 0 counts as 1.
	Weight int
	// Disabled keeps the instance listed, but no picker chooses it.
	Disabled bool
	// Metadata describes the instance, such as its zone or version. A record of
	// Spring Cloud has it in its payload, and is read from there. It may be
	// shared with other readers: do not modify it.
	Metadata map[string]string
	// Payload is any JSON. A Java reader with a typed payload needs "@class" in it.
	// It may be shared with other readers: do not modify it.
	Payload json.RawMessage
	// URISpec is Curator's uriSpec, as JSON.
	URISpec json.RawMessage
	// Registered is set by Register if it is zero.
	Registered time.Time
}

// HostPort returns the address to dial: with Port, or else with SSLPort.
func (i Instance) HostPort() string {
	return net.JoinHostPort(i.Address, strconv.Itoa(cmp.Or(i.Port, i.SSLPort)))
}

// record is Curator's ServiceInstance. Curator ignores the weight and the metadata.
type record struct {
	Name       string            `json:"name"`
	ID         string            `json:"id"`
	Address    string            `json:"address"`
	Port       *int              `json:"port"`
	SSLPort    *int              `json:"sslPort"`
	Payload    json.RawMessage   `json:"payload"`
	Registered int64             `json:"registrationTimeUTC"`
	Type       string            `json:"serviceType"`
	URISpec    json.RawMessage   `json:"uriSpec"`
	Enabled    *bool             `json:"enabled,omitempty"`
	Weight     int               `json:"weight,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
}

func (i Instance) encode() ([]byte, error) {
	i.Address = bareHost(i.Address)
	if err := i.validate(); err != nil {
		return nil, err
	}
	r := record{
		Name: i.Name, ID: i.ID, Address: i.Address, Payload: unlessNull(i.Payload), URISpec: unlessNull(i.URISpec),
		Registered: i.Registered.UnixMilli(), Type: "DYNAMIC", Weight: i.Weight, Metadata: i.Metadata,
	}
	if i.Port != 0 {
		r.Port = &i.Port
	}
	if i.SSLPort != 0 {
		r.SSLPort = &i.SSLPort
	}
	if i.Disabled {
		r.Enabled = new(false)
	}
	return json.Marshal(r)
}

func (i Instance) validate() error {
	_, _, noPort := net.SplitHostPort(i.Address)
	switch {
	case i.Address == "":
		return errors.New("the instance has no address")
	case noPort == nil:
		return fmt.Errorf("the address %q must be a host alone; the port has its own field", i.Address)
	case min(i.Port, i.SSLPort) < 0 || max(i.Port, i.SSLPort) > math.MaxUint16:
		return fmt.Errorf("ports must be from 0 to %d, not %d and %d", math.MaxUint16, i.Port, i.SSLPort)
	case !validText(i.Metadata):
		return errors.New("the metadata is not valid UTF-8")
	case i.Weight < 0 || i.Weight > MaxWeight:
		return fmt.Errorf("the weight must be from 0 to %d, not %d", MaxWeight, i.Weight)
	}
	return nil
}

// validText is needed because JSON would replace the bad bytes without a word.
func validText(metadata map[string]string) bool {
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return false
		}
	}
	return true
}

func bareHost(address string) string {
	address = strings.TrimSpace(address)
	if strings.HasPrefix(address, "[") && strings.HasSuffix(address, "]") {
		return address[1 : len(address)-1]
	}
	return address
}

func unlessNull(value json.RawMessage) json.RawMessage {
	if len(value) == 0 || string(value) == "null" {
		return nil
	}
	return value
}
