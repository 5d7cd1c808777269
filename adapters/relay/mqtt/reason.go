package mqtt

import (
	"fmt"
	"strings"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/restante-mq/restante/adapters/relay"
)

// firstFailure is the lowest reason code that is not a success.
const firstFailure = 0x80

func connectError(answer *paho.Connack, err error) error {
	if answer == nil {
		return err
	}
	name, _, _ := strings.Cut((&packets.Connack{ReasonCode: answer.ReasonCode}).Reason(), " - ")
	switch answer.ReasonCode {
	case packets.ConnackUnsupportedProtocolVersion, packets.ConnackInvalidClientID, packets.ConnackBadUsernameOrPassword,
		packets.ConnackNotAuthorized, packets.ConnackBanned, packets.ConnackBadAuthenticationMethod:
		return fmt.Errorf("%w: %s: %w", relay.ErrSettings, name, err)
	default:
		return fmt.Errorf("%s: %w", name, err)
	}
}

// pubackError treats "no matching subscribers" as a success, as the protocol does.
func pubackError(answer *packets.Puback) error {
	if answer.ReasonCode < firstFailure {
		return nil
	}
	detail := ""
	if answer.Properties != nil {
		detail = answer.Properties.ReasonString
	}
	err := reasonError("PUBACK", answer.ReasonCode, detail)
	switch answer.ReasonCode {
	// The first is no PUBACK code, but Mosquitto sends it for message_size_limit.
	case packets.DisconnectPacketTooLarge, packets.PubackPayloadFormatInvalid:
		return fmt.Errorf("%w: %w", relay.ErrRefused, err)
	case packets.PubackNotAuthorized, packets.PubackTopicNameInvalid:
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	case packets.PubackQuotaExceeded, packets.PubackPacketIdentifierInUse:
		return err
	default:
		return fmt.Errorf("%w: %w", relay.ErrDeclined, err)
	}
}

func subackError(answer *packets.Suback) error {
	if len(answer.Reasons) != 1 {
		return fmt.Errorf("the broker sent a SUBACK for %d filters", len(answer.Reasons))
	}
	switch code := answer.Reasons[0]; code {
	case packets.SubackGrantedQoS1, packets.SubackGrantedQoS2:
		return nil
	case packets.SubackGrantedQoS0:
		return fmt.Errorf("%w: it does not offer QoS 1", relay.ErrSettings)
	case packets.SubackQuotaexceeded:
		return reasonError("SUBACK", code, answer.Properties.ReasonString)
	default:
		return fmt.Errorf("%w: %w", relay.ErrSettings, reasonError("SUBACK", code, answer.Properties.ReasonString))
	}
}

func disconnectError(d *paho.Disconnect) error {
	detail := ""
	if d.Properties != nil {
		detail = d.Properties.ReasonString
	}
	err := reasonError("DISCONNECT", d.ReasonCode, detail)
	switch d.ReasonCode {
	case packets.DisconnectMalformedPacket, packets.DisconnectPacketTooLarge, packets.DisconnectPayloadFormatInvalid:
		return fmt.Errorf("%w: %w", relay.ErrRefused, err)
	case packets.DisconnectNotAuthorized, packets.DisconnectTopicNameInvalid, packets.DisconnectQoSNotSupported:
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	default:
		return err
	}
}

// reasonError uses the names of DISCONNECT's codes, which mean the same in every packet.
func reasonError(packet string, code byte, detail string) error {
	name, _, _ := strings.Cut((&packets.Disconnect{ReasonCode: code}).Reason(), " - ")
	if detail != "" {
		name += ": " + detail
	}
	return fmt.Errorf("the broker sent %s 0x%02X: %s", packet, code, name)
}
