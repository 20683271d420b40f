package actuator

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
)

type ignitionFile struct {
	Path      string           `json:"path"`
	Mode      int              `json:"mode"`
	Overwrite bool             `json:"overwrite"`
	Contents  ignitionContents `json:"contents"`
}

type ignitionContents struct {
	Source string `json:"source"`
}

// userData adds the hostname to the Machine's Ignition, since DHCP may give none.
func (s *scope) userData(ctx context.Context) ([]byte, error) {
	if s.spec.UserDataSecret == nil {
		return nil, nil
	}
	data, err := s.secret(ctx, s.spec.UserDataSecret.Name, "userData")
	if err != nil || s.machine.Labels["machine.openshift.io/os-id"] == "Windows" {
		return data, err
	}
	hostname := ignitionFile{"/etc/hostname", 0o644, true, ignitionContents{
		"data:text/plain;charset=utf-8;base64," + base64.StdEncoding.EncodeToString([]byte(s.machine.Name)),
	}}
	if data, err = appendAt(data, hostname, "storage", "files"); err != nil {
		return nil, fmt.Errorf("the user data is not Ignition: %w", err)
	}
	return data, nil
}

// appendAt appends to the JSON array at a path, making what is missing.
func appendAt(document json.RawMessage, file ignitionFile, path ...string) (json.RawMessage, error) {
	if document == nil {
		document = json.RawMessage("null")
	}
	if len(path) == 0 {
		var files []json.RawMessage
		if err := json.Unmarshal(document, &files); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(file)
		if err != nil {
			return nil, err
		}
		return json.Marshal(append(files, encoded))
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal(document, &object)
	if err != nil {
		return nil, err
	}
	if object == nil {
		object = map[string]json.RawMessage{}
	}
	if object[path[0]], err = appendAt(object[path[0]], file, path[1:]...); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}
